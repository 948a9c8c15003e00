-- # Who sees a doctor
--
-- The RAND Health Insurance Experiment gave some families free care, and had the others share the cost.
CREATE TEMP VIEW people AS FROM 'examples/rand_hie.parquet';

-- ## The two groups
-- They were nearly alike in health: each standardized difference is under 0.1.
SELECT table_one(struct_pack(health, diseases, limited := limitation > 0), plan) FROM people;

-- ## Visits
-- Those who paid no share of the bill made the most visits a year.
SELECT coinsurance::INT || '%' AS share_of_bill, mean_ci(visits) FROM people GROUP BY coinsurance ORDER BY coinsurance;

-- People in poor health go most often.
SELECT health, avg(visits) AS visits FROM people GROUP BY health ORDER BY visits DESC;

-- Both together, as ratios of the number of visits:
SELECT glm(visits, people, 'negative_binomial', formula := 'plan + health') FROM people;
