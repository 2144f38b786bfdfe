-- The tables that the Go reference server v1.12 keeps records in, as its models define them.
CREATE TABLE commit_logs (
    id text,
    ip text,
    document text,
    proof text,
    owner text,
    gc_candidate boolean NOT NULL DEFAULT false,
    c_date timestamptz NOT NULL DEFAULT clock_timestamp()
);

CREATE TABLE record_keys (
    id bigserial,
    parent_id bigint,
    uri text,
    record_id text,
    owner text,
    author text,
    schema text,
    redirect text,
    policies text,
    distributions text[],
    record_created_at timestamptz,
    clean_on_update boolean NOT NULL DEFAULT false
);

CREATE TABLE entities (
    id text PRIMARY KEY,
    alias text,
    domain text,
    tag text,
    document_id text,
    created_at timestamptz NOT NULL DEFAULT 'epoch',
    is_trust_seed boolean NOT NULL DEFAULT false,
    trust double precision NOT NULL DEFAULT 0,
    c_date timestamptz NOT NULL DEFAULT clock_timestamp(),
    m_date timestamptz
);
