-- Present in every database that has duckstat's functions.
CREATE MACRO duckstat_loaded() AS true;
