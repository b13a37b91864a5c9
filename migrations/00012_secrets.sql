-- +goose Up

CREATE INDEX stored_secrets ON stored_values (used_at) WHERE name LIKE '=secret/%';

-- A replica of format 1 that reverted or reapplied such a change would take it for one of variables.
ALTER TABLE changes ADD CONSTRAINT known_kinds CHECK (format > 1 OR NOT
    (request @> '{"operations": [{"key": {"kind": "secret"}}]}' OR request @> '{"operations": [{"key": {"kind": "restart"}}]}')) NOT VALID;
