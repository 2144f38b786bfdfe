-- The change feed is a table in notes, and takes the place of the bulletins.
DROP TABLE bulletins;

-- A running replica of the first release must neither write nor read, since it would not obey pending removals. It selects
-- last_bulletin when it begins to write, and generation when it begins to read. Later releases select the format instead,
-- and stop when it is newer than they know.
ALTER TABLE state DROP COLUMN last_bulletin, ADD COLUMN format bigint NOT NULL DEFAULT 2;
ALTER TABLE state RENAME COLUMN generation TO cache_generation;

-- How many rows each table in notes has.
CREATE TABLE row_counts (
    shelf smallint PRIMARY KEY,
    count bigint NOT NULL
);
INSERT INTO row_counts SELECT shelf, count(*) FROM notes GROUP BY shelf;
