-- +goose Up

ALTER TABLE targets
    -- The newest that the target is known to have been, in nanoseconds on its platform's clock, and when that was learned.
    ADD newest    bigint NOT NULL DEFAULT 0,
    ADD newest_at timestamptz NOT NULL DEFAULT '0001-01-01Z',
    -- The highest seq of a change that has ended with its edits in place.
    ADD ended_seq bigint NOT NULL DEFAULT 0,
    -- Its open write makes way for any change that arrives.
    ADD yields    boolean NOT NULL DEFAULT false,
    -- How many visits in a row have failed through a fault of Amend's own.
    ADD failures  integer NOT NULL DEFAULT 0;

CREATE INDEX changes_urgent ON changes (target_id, seq) WHERE finished_at IS NULL AND request ? 'urgent';
