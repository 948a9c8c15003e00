"""Draws every kind of picture into one PNG file: `python examples/pictures.py FILE`."""

import sys
from pathlib import Path

from matplotlib.figure import Figure

import duckstat
from duckstat import plot

con = duckstat.connect()
con.read_parquet(str(Path(__file__).with_name("rand_hie.parquet"))).create_view("rand")
people = con.sql("""
    SELECT *, visits > 2 AS frequent,
        predict(model, rand) AS chance, chance > 0.5 AS predicted
    FROM rand, (SELECT logistic(visits > 2, struct_pack(coinsurance, diseases, health)) AS model FROM rand)
""")
typical = people.filter("visits <= 20")

figure = Figure(figsize=(17, 6.6), layout="constrained")
panels = iter(figure.subplots(2, 5).flat)
plot.hist(typical, "visits", by="plan", ax=next(panels))
plot.box(people, "diseases", by="health", ax=next(panels))
plot.qq(people, "diseases", ax=next(panels))
plot.scatter(typical, "diseases", "visits", by="plan", ax=next(panels))
plot.intervals(people, "visits", by="health", ax=next(panels))
plot.roc(people, "frequent", "chance", by="plan", ax=next(panels))
plot.pr(people, "frequent", "chance", ax=next(panels))
plot.calibration(people, "frequent", "chance", ax=next(panels))
plot.confusion(people, "frequent", "predicted", ax=next(panels))
plot.corr(people, "visits", "coinsurance", "limitation", "diseases", ax=next(panels))
figure.savefig(sys.argv[1], dpi=100)
