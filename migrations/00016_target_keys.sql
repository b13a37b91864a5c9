-- +goose Up

-- A target's id is a hash of its key, so the primary key already keeps keys apart. With a second unique
-- index, an upsert by id can fail on that one when the row is being written at the same moment.
ALTER TABLE targets DROP CONSTRAINT targets_key_key;
CREATE INDEX targets_key ON targets (key);
