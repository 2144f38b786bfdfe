-- The change feed is a table in notes, and takes the place of the bulletins.
DROP TABLE bulletins;

-- A running replica of the first release selects last_bulletin when it begins to write, and so can write no more.
-- Later releases read the format there, and stop when it is newer than they know.
ALTER TABLE state DROP COLUMN last_bulletin, ADD COLUMN format bigint NOT NULL DEFAULT 2;

-- How many rows each table in notes has.
CREATE TABLE row_counts (
    shelf smallint PRIMARY KEY,
    count bigint NOT NULL
);
INSERT INTO row_counts SELECT shelf, count(*) FROM notes GROUP BY shelf;
