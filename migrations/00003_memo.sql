-- +goose Up

-- What a platform's adapter must remember about a target. It holds no values.
ALTER TABLE targets ADD memo text[] NOT NULL DEFAULT '{}';
