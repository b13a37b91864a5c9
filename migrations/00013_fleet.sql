-- +goose Up

ALTER TABLE changes
    -- When a scheduled change is to join its queue, or one that has ended is to be reverted.
    ADD due_at     timestamptz,
    -- The change that its expiry made.
    ADD expired_by text NOT NULL DEFAULT '';
CREATE INDEX changes_due ON changes (due_at) WHERE due_at IS NOT NULL AND state <> 'awaiting_approval';
CREATE INDEX changes_expiring_on ON changes (target_id) WHERE due_at IS NOT NULL;

-- A replica of format 1 that reapplied a replacement would take it for setting a variable.
ALTER TABLE changes ADD CONSTRAINT known_replacements CHECK (format > 1 OR NOT request @> '{"operations": [{"key": {"kind": "replace"}}]}') NOT VALID;

CREATE OR REPLACE VIEW open_rollouts AS
SELECT id FROM rollouts WHERE finished_at IS NULL AND state <> 'scheduled' AND (state <> 'paused' OR progress ? 'running')
    AND (state <> 'awaiting_approval' OR (progress -> 'approval' ->> 'expiresAt')::timestamptz < now());

-- What has a time that has come.
CREATE VIEW due_work AS
SELECT id FROM changes WHERE due_at <= now() AND state <> 'awaiting_approval'
UNION ALL
SELECT id FROM rollouts WHERE finished_at IS NULL AND state = 'scheduled' AND (request -> 'change' ->> 'notBefore')::timestamptz <= now();

-- When each target's latest state was last seen to be so. For searching, that state is also one
-- row of stored_values, whose id is "inventory:" and the target's: opening each value by itself would take too long.
CREATE TABLE inventory (
    target_id text COLLATE "C" PRIMARY KEY,
    digest    text NOT NULL,
    seen_at   timestamptz NOT NULL
) WITH (fillfactor = 50);
