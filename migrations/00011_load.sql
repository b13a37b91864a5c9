-- +goose Up

-- What a rollout's approvers are shown of this target, and all that their approval covers.
ALTER TABLE rollout_targets ADD preview jsonb;
