-- +goose Up

CREATE TABLE controls (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    paused   boolean NOT NULL DEFAULT false
);
INSERT INTO controls DEFAULT VALUES;

ALTER TABLE targets
    ADD paused boolean NOT NULL DEFAULT false,
    -- Something happened during the lease that the next visit should see at once.
    ADD nudged boolean NOT NULL DEFAULT false;

-- Who has asked for a running change to be cancelled.
ALTER TABLE changes ADD cancelled_by text NOT NULL DEFAULT '';

CREATE INDEX stored_values_key ON stored_values (key_id);
