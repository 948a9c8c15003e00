-- A daily monitoring table for a stored model.
--
-- The data has no dates, so its rows are dealt out over a made-up week. On the last two days a faulty feed
-- halves `diseases`, which the drift and the calibration gap should show.
CREATE OR REPLACE TABLE events AS
SELECT
    DATE '2026-03-02' + kfold(id, 7) AS day,
    visits > 0 AS saw_doctor,
    struct_pack(coinsurance, diseases := diseases / if(day >= '2026-03-07', 2, 1), health) AS predictors
FROM 'examples/rand_hie.parquet';

CREATE OR REPLACE TABLE models AS
SELECT logistic(saw_doctor, predictors) AS model, max(day) AS trained_on FROM events WHERE day = '2026-03-02';

CREATE OR REPLACE TABLE monitoring AS
WITH scored AS (
    SELECT day, trained_on, saw_doctor, predict(model, predictors) AS chance FROM events, models
),
quality AS (
    SELECT day, count(*) AS n, auc(saw_doctor, chance) AS auc, avg(chance - saw_doctor::INT) AS calibration_gap
    FROM scored
    WHERE day > trained_on
    GROUP BY day
),
drift AS (
    SELECT quality.day, psi(chance, scored.day) AS psi
    FROM quality JOIN scored ON scored.day IN (quality.day, trained_on)
    GROUP BY quality.day
)
FROM quality JOIN drift USING (day);

SELECT *, psi > 0.25 AS alert FROM monitoring ORDER BY day;
