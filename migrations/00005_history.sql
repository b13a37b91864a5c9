-- +goose Up

-- What a change can be found by: "name:LEVEL", "actor:ann", "label:ticket=7", "word:checkout".
-- Unlike an inverted index it is in the order of the results, so a page costs the same however long the history.
CREATE TABLE change_terms (
    term      text COLLATE "C" NOT NULL,
    change_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (term, change_id)
);
INSERT INTO change_terms
SELECT DISTINCT term, id FROM changes,
    unnest(ARRAY(SELECT 'name:' || unnest(names)) || ARRAY['actor:' || actor_id, 'actor:' || actor_name]) AS term;
ALTER TABLE changes DROP names, DROP actor_name,
    -- When an outside edit replaced what the change had set.
    ADD undone_at timestamptz;
CREATE INDEX changes_sequence ON changes (target_id, seq);
CREATE INDEX events_target ON events (target_id, id);

ALTER TABLE targets
    -- The ETag of the newest of its states, which covers the changes up to known_seq.
    ADD known_etag text NOT NULL DEFAULT '',
    ADD known_seq  bigint NOT NULL DEFAULT 0,
    -- A write has ended since then.
    ADD unobserved boolean NOT NULL DEFAULT false,
    -- A read that began before this may be out of date.
    ADD settled_at timestamptz NOT NULL DEFAULT '2000-01-01Z';

-- Each state that a target has been seen in, with every setting a reference to stored_values.
CREATE TABLE target_states (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    target_id text COLLATE "C" NOT NULL,
    since     timestamptz NOT NULL,
    workload  jsonb NOT NULL,
    -- Set when an outside edit led to it.
    drift     jsonb
);
CREATE INDEX target_states_time ON target_states (target_id, since, id);
CREATE INDEX target_states_drift ON target_states (id) WHERE drift IS NOT NULL;
CREATE INDEX target_states_target_drift ON target_states (target_id, id) WHERE drift IS NOT NULL;

-- Who last set each key. One without a row was there when its target was first seen.
CREATE TABLE blame (
    target_id text COLLATE "C" NOT NULL,
    key       text COLLATE "C" NOT NULL,
    since     timestamptz NOT NULL,
    -- Empty for an outside edit.
    change_id text NOT NULL,
    outsider  text NOT NULL,
    PRIMARY KEY (target_id, key)
);

-- A value is erased by deleting its row. The name is empty for one that is not a setting.
ALTER TABLE stored_values
    ADD target_id text COLLATE "C" NOT NULL DEFAULT '',
    ADD name      text NOT NULL DEFAULT '',
    ADD used_at   timestamptz NOT NULL DEFAULT now();
CREATE INDEX stored_values_target ON stored_values (target_id);

-- If the same value is stored again later, it stays erased in all that is older than this.
CREATE TABLE erased_values (
    id        text COLLATE "C" PRIMARY KEY,
    erased_at timestamptz NOT NULL
);

-- The Merkle tree over the first tree_size events, stored as golang.org/x/mod/sumdb/tlog lays it out.
CREATE TABLE log_hashes (
    index bigint PRIMARY KEY,
    hash  bytea NOT NULL
);
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON log_hashes
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_rewrite();
ALTER TABLE log_head ADD tree_size bigint NOT NULL DEFAULT 0;
