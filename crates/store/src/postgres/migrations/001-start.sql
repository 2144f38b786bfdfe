-- Times are nanoseconds since 1970, since timestamptz has only microseconds. What users choose (keys, schemas,
-- variants) is bytea, which sorts by bytes whatever the locale and can hold U+0000. A digest is the first 16 bytes
-- of a SHA-256, and stands in where a long text would only be compared.
--
-- Each statement has one index that it must use, and the planner would pick a rival whenever its statistics are
-- missing or uniform. So an index has the condition cdid <> '<its name>', which always holds, and can be used only
-- by a statement that repeats it.

-- One row. A writer locks it first, so writes are serial and receipts rise in the order that they become visible.
CREATE TABLE state (
    generation bigint NOT NULL,
    last_receipt bigint NOT NULL,
    last_bulletin bigint NOT NULL
);
INSERT INTO state VALUES (0, 0, 0);

-- The log.
CREATE TABLE entries (
    receipt bigint PRIMARY KEY, -- The microsecond that it was logged.
    created_at bigint NOT NULL,
    effective_at bigint NOT NULL,
    removed_at bigint,
    cdid bytea NOT NULL, -- Not unique: what left with a closed account is logged again when it returns.
    kind text NOT NULL CHECK (kind IN ('entity', 'record', 'delete', 'association', 'ack', 'acked')),
    standing text NOT NULL CHECK (standing IN ('current', 'retained', 'forgotten', 'deleted', 'withdrawn')),
    owner text COLLATE "C" NOT NULL,
    author text COLLATE "C" NOT NULL,
    schema bytea NOT NULL,
    key bytea, -- A record's own, or an association's target.
    parent bytea, -- The digest of the key above a record.
    distributes text, -- A JSON array.
    retain boolean, -- Records.
    policy text,
    href bytea,
    is_generated boolean,
    variant bytea, -- Associations.
    identity bytea,
    party text COLLATE "C", -- Acks: the entity that is not the owner.
    is_on boolean,
    domain text, -- Entities.
    alias text,
    signed bytea NOT NULL -- The JSON of document and proof. A tombstone has none.
);
-- With receipt + 0, the primary key cannot stand in for these.
CREATE INDEX entries_by_cdid ON entries (cdid, (receipt + 0));
CREATE INDEX entries_by_owner ON entries (owner, (receipt + 0));
CREATE INDEX spent ON entries ((receipt + 0))
    WHERE (kind = 'delete' OR standing NOT IN ('current', 'retained')) AND cdid <> 'spent';
CREATE INDEX entities ON entries (author)
    WHERE kind = 'entity' AND standing = 'current' AND cdid <> 'entities';

CREATE INDEX versions ON entries (key)
    WHERE kind = 'record' AND standing = 'retained' AND cdid <> 'versions';
CREATE INDEX children_in_key_order ON entries (parent, key)
    WHERE kind = 'record' AND standing = 'current' AND cdid <> 'children_in_key_order';
CREATE INDEX children_in_key_order_by_schema ON entries (parent, schema, key)
    WHERE kind = 'record' AND standing = 'current' AND cdid <> 'children_in_key_order_by_schema';
CREATE INDEX children_in_key_order_by_author ON entries (parent, author, key)
    WHERE kind = 'record' AND standing = 'current' AND cdid <> 'children_in_key_order_by_author';
CREATE INDEX children_in_key_order_by_both ON entries (parent, author, schema, key)
    WHERE kind = 'record' AND standing = 'current' AND cdid <> 'children_in_key_order_by_both';
CREATE INDEX children ON entries (parent, effective_at, cdid)
    WHERE kind = 'record' AND standing = 'current' AND cdid <> 'children';
CREATE INDEX children_by_schema ON entries (parent, schema, effective_at, cdid)
    WHERE kind = 'record' AND standing = 'current' AND cdid <> 'children_by_schema';
CREATE INDEX children_by_author ON entries (parent, author, effective_at, cdid)
    WHERE kind = 'record' AND standing = 'current' AND cdid <> 'children_by_author';
CREATE INDEX children_by_both ON entries (parent, author, schema, effective_at, cdid)
    WHERE kind = 'record' AND standing = 'current' AND cdid <> 'children_by_both';
CREATE INDEX removals_by_key ON entries (key, (receipt + 0))
    WHERE kind = 'record' AND removed_at IS NOT NULL AND cdid <> 'removals_by_key';
CREATE INDEX removals ON entries (parent, removed_at, cdid)
    WHERE kind = 'record' AND removed_at IS NOT NULL AND cdid <> 'removals';

CREATE INDEX associations_by_identity ON entries (identity)
    WHERE kind = 'association' AND standing = 'current' AND cdid <> 'associations_by_identity';
CREATE INDEX associations ON entries (key, effective_at, cdid)
    WHERE kind = 'association' AND standing = 'current' AND cdid <> 'associations';
CREATE INDEX associations_by_schema ON entries (key, schema, effective_at, cdid)
    WHERE kind = 'association' AND standing = 'current' AND cdid <> 'associations_by_schema';
CREATE INDEX associations_by_author ON entries (key, author, effective_at, cdid)
    WHERE kind = 'association' AND standing = 'current' AND cdid <> 'associations_by_author';
CREATE INDEX associations_by_variant ON entries (key, variant, effective_at, cdid)
    WHERE kind = 'association' AND standing = 'current' AND cdid <> 'associations_by_variant';

CREATE INDEX ack_states ON entries (owner, kind, party, schema)
    WHERE party IS NOT NULL AND standing = 'current' AND cdid <> 'ack_states';
CREATE INDEX acks ON entries (owner, kind, effective_at, cdid)
    WHERE is_on AND standing = 'current' AND cdid <> 'acks';
CREATE INDEX acks_by_schema ON entries (owner, kind, schema, effective_at, cdid)
    WHERE is_on AND standing = 'current' AND cdid <> 'acks_by_schema';
CREATE INDEX acks_by_author ON entries (owner, kind, party, effective_at, cdid)
    WHERE is_on AND standing = 'current' AND cdid <> 'acks_by_author';

-- Each current record once for every level above it, so that a subtree is in time order without a sort.
CREATE TABLE ancestry (
    effective_at bigint NOT NULL,
    receipt bigint NOT NULL,
    ancestor bytea NOT NULL, -- Digests, as are schema and author.
    schema bytea NOT NULL,
    author bytea NOT NULL,
    cdid bytea NOT NULL
);
CREATE INDEX descendants ON ancestry (ancestor, effective_at, cdid)
    WHERE cdid <> 'descendants';
CREATE INDEX descendants_by_schema ON ancestry (ancestor, schema, effective_at, cdid)
    WHERE cdid <> 'descendants_by_schema';
CREATE INDEX descendants_by_author ON ancestry (ancestor, author, effective_at, cdid)
    WHERE cdid <> 'descendants_by_author';
CREATE INDEX descendants_by_both ON ancestry (ancestor, author, schema, effective_at, cdid)
    WHERE cdid <> 'descendants_by_both';

-- The keys that have a current record somewhere below them.
CREATE TABLE directories (
    id bytea PRIMARY KEY, -- The digest of its key.
    parent bytea NOT NULL,
    key bytea NOT NULL
);
CREATE INDEX directories_by_key ON directories (parent, key);

-- How many current associations a key has, and how many acks that are on an entity has.
CREATE TABLE counts (
    subject bytea, -- A digest.
    schema bytea,
    variant bytea,
    count bigint NOT NULL,
    PRIMARY KEY (subject, schema, variant)
);

-- Texts that are no documents: accounts, the outbox, copies of policies.
CREATE TABLE notes (
    shelf smallint,
    name bytea,
    text bytea NOT NULL,
    PRIMARY KEY (shelf, name)
);

-- What the replicas have told each other lately.
CREATE TABLE bulletins (
    number bigint PRIMARY KEY,
    posted_at timestamptz NOT NULL DEFAULT now(),
    body bytea NOT NULL
);

-- Which replica is delivering to which peer. A replica holds an advisory lock on its number while it lives.
CREATE UNLOGGED TABLE leases (
    name bytea PRIMARY KEY,
    holder bigint NOT NULL,
    expires_at timestamptz NOT NULL
);
