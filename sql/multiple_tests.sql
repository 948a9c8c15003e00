-- Adjusts each p-value for the others in its window, by Holm's, Bonferroni's, Benjamini and Hochberg's (`'bh'`) or
-- Benjamini and Yekutieli's (`'by'`) method. A missing p-value is not counted as a test.
--
-- Example:
--     SELECT p, p_adjust(p, 'bh') OVER () FROM (VALUES (0.04), (0.01), (0.3)) t(p)
CREATE MACRO p_adjust(p, method := 'holm') AS p_adjust_apply(p, duckstat_p_adjust_fit(p, method));
