"""Does free care send people to the doctor more often? duckstat's core functions on a real experiment."""

from pathlib import Path

import duckstat

con = duckstat.connect()
con.read_parquet(str(Path(__file__).with_name("rand_hie.parquet"))).create_view("people")


def tell(story: str, sql: str) -> None:
    print(f"\n{story}\n{sql}")
    con.sql(sql).show()


print("The RAND Health Insurance Experiment gave families free care or a share of the bill, at random.")
print("These are 20,190 of its person-years (RAND Corporation, public domain).")

tell(
    "1. Most people see a doctor a few times a year. Where do the outliers begin?",
    """
    SELECT unnest(iqr_fence(visits)) FROM people""",
)
tell(
    "2. The heaviest users lie far out, even among people in the same health. Winsorizing pulls them in.",
    """
    SELECT health, visits,
        round(zscore(visits) OVER (PARTITION BY health), 1) AS z,
        winsor(visits, 0.01, 0.99) OVER (PARTITION BY health) AS winsorized
    FROM people ORDER BY z DESC LIMIT 4""",
)
tell(
    "3. People who pay part of the bill make fewer visits. The NULL row is everyone.",
    """
    SELECT health, test.n, round(test.estimate, 2) AS extra_visits,
        round(test.ci_low, 2) AS ci_low, round(test.ci_high, 2) AS ci_high, format('{:.1g}', test.p_value) AS p
    FROM (SELECT health, ttest(visits, plan) AS test FROM people GROUP BY ROLLUP (health))
    ORDER BY test.n DESC""",
)
tell(
    "4. Chronic disease is a modest guide to who will be a heavy user: 0.5 would be a coin toss.",
    """
    SELECT round(auc(heavy, diseases), 3) AS auc
    FROM (SELECT diseases, iqr_outlier(visits) OVER () AS heavy FROM people)""",
)
tell(
    "5. A straight line in chronic disease explains little of any one person's visits.",
    """
    SELECT round(r2(visits, fitted), 4) AS r2, round(adj_r2(visits, fitted, 1), 4) AS adj_r2
    FROM (
        SELECT visits, regr_intercept(visits, diseases) OVER ()
            + regr_slope(visits, diseases) OVER () * diseases AS fitted
        FROM people
    )""",
)
