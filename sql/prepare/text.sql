-- A row `{id, term, count, tf_idf}` for each word of each document. Rows that share an id are one document.
--
-- A term is a run of letters, marks, digits and underscores in any script, in lower case and NFC form. Scripts
-- written without spaces are not cut into words. `tf_idf` is as in scikit-learn's `TfidfVectorizer`:
-- count·(ln((1 + N) / (1 + df)) + 1), scaled so that each document has length 1. Unlike there, one letter is a term.
--
-- Example:
--     CREATE OR REPLACE TEMP TABLE notes AS FROM (VALUES (1, 'Café, café au lait'), (2, 'Thé au lait')) t(id, body);
--     FROM term_matrix('notes', id, body) ORDER BY id, term
CREATE MACRO term_matrix(source, id_column, text_column) AS TABLE
    WITH duckstat_rows AS (
        SELECT id_column AS duckstat_id, text_column::VARCHAR AS duckstat_text
        FROM query_table(source)
        WHERE text_column IS NOT NULL AND (true OR duckstat_term_matrix(1, id_column, text_column) = 1)
    ),
    words AS (
        SELECT duckstat_id AS id,
            unnest(regexp_extract_all(nfc_normalize(lower(duckstat_text)), '[\p{L}\p{M}\p{N}_]+')) AS word
        FROM duckstat_rows
    ),
    counts AS (
        -- lower() does not know that a Greek sigma has its own form at the end of a word
        SELECT id, if(word LIKE '%_σ', word[:-2] || 'ς', word) AS term, count(*) AS count FROM words GROUP BY ALL
    ),
    weights AS (
        SELECT *, count * (1 + ln((1 + documents) / (1 + count(*) OVER (PARTITION BY term)))) AS weight
        FROM counts, (SELECT count(*) AS documents FROM (SELECT DISTINCT duckstat_id FROM duckstat_rows))
    )
    SELECT id, term, count, weight / sqrt(sum(weight * weight) OVER (PARTITION BY id)) AS tf_idf FROM weights;
