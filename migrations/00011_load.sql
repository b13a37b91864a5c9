-- +goose Up

-- What a rollout's approvers are shown of this target, and all that their approval covers.
ALTER TABLE rollout_targets ADD preview jsonb;

-- The log by target, for callers who may see only a few.
CREATE TABLE target_events (
    target_id text COLLATE "C" NOT NULL,
    position  bigint NOT NULL,
    PRIMARY KEY (target_id, position)
);

-- A trigger fills it, so that it is whole while older replicas extend the log too.
-- +goose StatementBegin
CREATE FUNCTION index_by_target() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO target_events
    SELECT e.target_id, added.position FROM added, LATERAL (SELECT target_id FROM events WHERE id = added.event_id OFFSET 0) e
    WHERE e.target_id IS NOT NULL;
    RETURN NULL;
END
$$;
-- +goose StatementEnd

CREATE TRIGGER by_target AFTER INSERT ON event_positions REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION index_by_target();

INSERT INTO target_events
SELECT e.target_id, p.position FROM event_positions p JOIN events e ON e.id = p.event_id WHERE e.target_id IS NOT NULL;

-- When a replica last worked on each area's scan. The others leave it alone for an interval.
CREATE TABLE scans (
    area      text COLLATE "C" PRIMARY KEY,
    worked_at timestamptz NOT NULL
);

-- It is written to only to learn whether that is possible.
CREATE TABLE heartbeat (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    beat_at  timestamptz NOT NULL DEFAULT now()
);
INSERT INTO heartbeat DEFAULT VALUES;

-- It ends a transaction whose statements have all been sent, and so cannot wait for the client's verdict.
-- +goose StatementBegin
CREATE FUNCTION require(holds boolean, code text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF holds IS NOT TRUE THEN
        RAISE EXCEPTION 'the work has moved on since it was read' USING ERRCODE = code;
    END IF;
END
$$;
-- +goose StatementEnd

-- The rollouts that a step could move on.
CREATE VIEW open_rollouts AS
SELECT id FROM rollouts WHERE finished_at IS NULL AND (state <> 'paused' OR progress ? 'running')
    AND (state <> 'awaiting_approval' OR (progress -> 'approval' ->> 'expiresAt')::timestamptz < now());
