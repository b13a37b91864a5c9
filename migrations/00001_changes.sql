-- +goose Up

-- A target is also the queue: what gets scheduled is a target, not a change.
-- Whoever touches a target's changes or values locks its row first.
CREATE TABLE targets (
    id          text COLLATE "C" PRIMARY KEY,
    key         text COLLATE "C" NOT NULL UNIQUE,
    ref         text NOT NULL,
    name        text COLLATE "C" NOT NULL,
    platform    text NOT NULL,
    kind        text NOT NULL,
    missing     boolean NOT NULL DEFAULT false,
    sensitive   text[] NOT NULL DEFAULT '{}',

    last_seq    bigint NOT NULL DEFAULT 0,
    -- A counter, because a subquery on changes would keep its old snapshot while
    -- an UPDATE waits for this row, and so strand a change.
    unfinished  integer NOT NULL DEFAULT 0 CHECK (unfinished >= 0),
    -- When to visit next; during a lease, when the lease ends. Null when idle.
    due_at      timestamptz,
    leased      boolean NOT NULL DEFAULT false,
    epoch       bigint NOT NULL DEFAULT 0,
    -- The engine's notes from one visit to the next.
    progress    jsonb NOT NULL DEFAULT '{}',
    writing     boolean NOT NULL DEFAULT false,
    waiting_for text NOT NULL DEFAULT ''
) WITH (fillfactor = 70);
CREATE INDEX targets_due ON targets (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX targets_name ON targets (name, id);

CREATE TABLE changes (
    -- Ids sort by time of acceptance.
    id               text COLLATE "C" PRIMARY KEY,
    target_id        text COLLATE "C" NOT NULL REFERENCES targets,
    seq              bigint NOT NULL,
    ready_at         timestamptz NOT NULL DEFAULT now(),
    actor_id         text NOT NULL,
    actor_name       text NOT NULL,
    names            text[] NOT NULL,
    idempotency_key  text,
    request_hash     text NOT NULL,
    size             integer NOT NULL,
    -- In request and outcome, each setting is a reference to stored_values.
    request          jsonb NOT NULL,
    state            text NOT NULL,
    outcome          jsonb NOT NULL DEFAULT '{}',
    finished_at      timestamptz
);
CREATE INDEX changes_unfinished ON changes (target_id, seq) WHERE finished_at IS NULL;
CREATE UNIQUE INDEX changes_idempotency ON changes (actor_id, idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX changes_target ON changes (target_id, id);
CREATE INDEX changes_actor ON changes (actor_name, id);
CREATE INDEX changes_state ON changes (state, id);
CREATE INDEX changes_names ON changes USING gin (names);

-- Every variable and probe, under AES-GCM. The id is a keyed hash of the target
-- and the plaintext, so one that recurs is stored once.
CREATE TABLE stored_values (
    id         text COLLATE "C" PRIMARY KEY,
    key_id     text COLLATE "C" NOT NULL,
    ciphertext bytea NOT NULL
);

-- Keys that are made once and kept wrapped by the encryption key, so that
-- rotating that key changes no fingerprint.
CREATE TABLE wrapped_keys (
    name       text PRIMARY KEY,
    key_id     text NOT NULL,
    ciphertext bytea NOT NULL
);

CREATE TABLE events (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    target_id text COLLATE "C",
    change_id text COLLATE "C",
    -- The exact bytes: jsonb would rewrite them.
    body      bytea NOT NULL
);
CREATE INDEX events_change ON events (change_id) WHERE change_id IS NOT NULL;

-- Ids commit out of order, so a reader that paged by id would miss events.
-- Committed events move from here to event_positions, under the lock on log_head.
CREATE TABLE unpositioned_events (
    event_id bigint PRIMARY KEY
);
CREATE TABLE event_positions (
    position bigint PRIMARY KEY,
    event_id bigint NOT NULL UNIQUE
);
CREATE TABLE log_head (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    size     bigint NOT NULL
);
INSERT INTO log_head (size) VALUES (0);

-- +goose StatementBegin
CREATE FUNCTION refuse_rewrite() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% is append-only', TG_TABLE_NAME;
END
$$;
-- +goose StatementEnd
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON events
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_rewrite();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON event_positions
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_rewrite();
