-- +goose Up

-- The history goes by when things took effect. What has not ended comes after all that has.
CREATE INDEX changes_effect ON changes (coalesce(finished_at, '9999-01-01Z'), id);
CREATE INDEX changes_target_effect ON changes (target_id, coalesce(finished_at, '9999-01-01Z'), id);
CREATE INDEX target_states_drift_time ON target_states (since) WHERE drift IS NOT NULL;
CREATE INDEX rollout_targets_target ON rollout_targets (target_id);
CREATE INDEX rollouts_reverts ON rollouts ((request ->> 'reverts')) WHERE request ? 'reverts';

CREATE TABLE deploys (
    id        text COLLATE "C" PRIMARY KEY,
    target_id text COLLATE "C" NOT NULL,
    seen_at   timestamptz NOT NULL,
    author    text NOT NULL,
    before    text[] NOT NULL,
    after     text[] NOT NULL
);
CREATE INDEX deploys_time ON deploys (seen_at, id);
CREATE INDEX deploys_target ON deploys (target_id, seen_at, id);

ALTER TABLE targets
    -- Its containers' images when it was last seen.
    ADD images  text[] NOT NULL DEFAULT '{}',
    -- What resources of Amend's Terraform provider have set and not removed, each as CONTAINER/KIND/NAME.
    ADD managed text[] NOT NULL DEFAULT '{}';
UPDATE targets SET managed = found.keys FROM (
    SELECT target_id, array_agg(key) AS keys FROM (
        SELECT DISTINCT ON (c.target_id, key) c.target_id, concat_ws('/', op -> 'key' ->> 'container', op -> 'key' ->> 'kind', op -> 'key' ->> 'name') AS key, op ? 'set' AS is_set
        FROM change_terms w JOIN changes c ON c.id = w.change_id, jsonb_array_elements(c.request -> 'operations') op
        WHERE w.term = 'label:source=terraform' AND c.state = 'succeeded' ORDER BY c.target_id, key, c.seq DESC) latest
    WHERE is_set GROUP BY target_id) found
WHERE targets.id = found.target_id;

-- Why an area's last scan failed. It is no longer said after failing_until, since the area may have been taken out of the settings.
ALTER TABLE scans ADD failure text NOT NULL DEFAULT '', ADD failing_until timestamptz;

-- Why a subscriber did not take its last message.
ALTER TABLE subscribers ADD failure text NOT NULL DEFAULT '';
