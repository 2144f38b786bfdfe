-- Built after the rows are in, which leaves them more compact than they would be in service.
ALTER TABLE commit_logs ADD PRIMARY KEY (id);
CREATE INDEX ON commit_logs (owner, c_date);
CREATE INDEX ON commit_logs (c_date, id);
CREATE INDEX ON commit_logs (gc_candidate);

ALTER TABLE record_keys ADD PRIMARY KEY (id), ADD UNIQUE (uri), ADD UNIQUE (record_id),
    ADD FOREIGN KEY (record_id) REFERENCES commit_logs ON DELETE CASCADE;
CREATE INDEX ON record_keys (uri text_pattern_ops) INCLUDE (record_created_at, record_id);
CREATE INDEX ON record_keys (parent_id, record_created_at DESC, record_id)
    WHERE parent_id IS NOT NULL AND record_created_at IS NOT NULL;
CREATE INDEX ON record_keys (parent_id, uri);
CREATE INDEX ON record_keys (schema, record_created_at, record_id);
CREATE INDEX ON record_keys (author, record_created_at, record_id);
SELECT setval('record_keys_id_seq', max(id)) FROM record_keys;

ALTER TABLE entities ADD FOREIGN KEY (document_id) REFERENCES commit_logs ON DELETE CASCADE;
