-- Caches are checked against what each transaction has changed, and no longer against one counter.
ALTER TABLE state RENAME COLUMN cache_generation TO revision;
ALTER TABLE state ALTER COLUMN format SET DEFAULT 3;
UPDATE state SET format = 3, revision = revision + 1;

-- The latest transactions. Each overwrites the oldest row, and no indexed column, so the table stays this small.
CREATE TABLE revisions (
    slot integer PRIMARY KEY,
    number bigint NOT NULL,
    previous bigint NOT NULL,
    scopes bytea -- Two bytes for each. NULL means everything.
) WITH (fillfactor = 50);
INSERT INTO revisions SELECT slot, 0, 0, NULL FROM generate_series(1, 256) AS slot;

-- A listing by both schema and author takes turns on the indexes for each.
DROP INDEX children_in_key_order_by_both, children_by_both, descendants_by_both;
-- Two entities have few acks between them, and ack_states finds those.
DROP INDEX acks_by_author;
