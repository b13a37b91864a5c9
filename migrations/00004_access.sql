-- +goose Up

ALTER TABLE controls ADD config_digest text NOT NULL DEFAULT '';

-- A change that awaits approval has no place in the queue yet: its seq is 0,
-- and it is not among its target's unfinished.
ALTER TABLE changes
    ADD approval   jsonb NOT NULL DEFAULT '{}',
    ADD expires_at timestamptz;
CREATE INDEX changes_expiring ON changes (expires_at) WHERE state = 'awaiting_approval';

-- One replica at a time delivers to a subscriber, until due_at.
CREATE TABLE subscribers (
    name     text PRIMARY KEY,
    position bigint NOT NULL,
    failures integer NOT NULL DEFAULT 0,
    due_at   timestamptz NOT NULL DEFAULT now(),
    epoch    bigint NOT NULL DEFAULT 0
);

-- Where to report a change's end. The details hold a token, so they are in
-- stored_values, under the change's id, until they have been used.
CREATE TABLE callbacks (
    change_id text COLLATE "C" PRIMARY KEY REFERENCES changes,
    failures  integer NOT NULL DEFAULT 0,
    due_at    timestamptz NOT NULL DEFAULT now()
);
