"""Does free care send people to the doctor more often? duckstat's core functions on a real experiment."""

from pathlib import Path

import duckstat

con = duckstat.connect()
con.execute("SET enable_progress_bar = false")
con.read_parquet(str(Path(__file__).with_name("rand_hie.parquet"))).create_view("people")
con.read_parquet(str(Path(__file__).with_name("shop_orders.parquet"))).create_view("orders")


def tell(story: str, sql: str) -> None:
    print(f"\n{story}\n{sql}\n", flush=True)
    duckstat.show(con.sql(sql))


print("The RAND Health Insurance Experiment gave families free care or a share of the bill, at random.")
print("These are 20,190 of its person-years (RAND Corporation, public domain).")
print("The first run pauses to compile each function. Later runs do not.")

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
    "5. A model for counts holds health fixed. Those who pay make about 0.7 times as many visits.",
    """
    SELECT glm(visits, people, 'negative_binomial', formula := 'plan + health + diseases') FROM people""",
)
tell(
    "6. Last, on simulated data: a shop's orders in the coming week, with a 95% interval.",
    """
    SELECT auto_forecast(orders, day, 7) FROM orders WHERE shop = 'north'""",
)
