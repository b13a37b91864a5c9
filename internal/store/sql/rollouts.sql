-- name: InsertRollout :exec
INSERT INTO rollouts (id, actor_id, idempotency_key, request_hash, request, state, progress, format)
VALUES ($1, $2, $3, $4, $5, $6, $7, replica_format());

-- name: KnowTargets :exec
INSERT INTO targets (id, key, ref, name, platform, kind)
SELECT unnest(@ids::text[]), unnest(@keys::text[]), unnest(@refs::text[]), unnest(@names::text[]), unnest(@platforms::text[]), unnest(@kinds::text[])
ORDER BY 1
ON CONFLICT (id) DO NOTHING;

-- name: InsertRolloutTargets :exec
INSERT INTO rollout_targets (rollout_id, position, target_id, wave, lane, reverts, needs_approval)
SELECT @rollout_id, generate_series(1, cardinality(@target_ids::text[])), unnest(@target_ids::text[]), unnest(@waves::integer[]),
    unnest(@lanes::text[]), unnest(@reverts::text[]), unnest(@need_approval::boolean[]);

-- name: GetRollout :one
SELECT * FROM rollouts WHERE id = $1;

-- name: LockRollout :one
SELECT * FROM rollouts WHERE id = $1 FOR NO KEY UPDATE;

-- It looks at only so many, and says of each whether it is wanted.
-- name: ListRollouts :many
SELECT r.id, ((@state::text = '' OR r.state = @state) AND (@target_ids::text[] IS NULL OR NOT EXISTS (
        SELECT FROM rollout_targets m WHERE m.rollout_id = r.id AND m.target_id <> ALL (@target_ids::text[]))))::boolean AS wanted
FROM rollouts r WHERE r.id < @before_id AND (NOT @unfinished::boolean OR r.finished_at IS NULL) ORDER BY r.id DESC LIMIT @row_limit;

-- name: OpenRollouts :many
SELECT id FROM open_rollouts;

-- However many replicas there are, one of them takes each step.
-- name: ClaimRollout :one
SELECT * FROM rollouts WHERE id = $1 AND finished_at IS NULL AND format <= replica_format() AND stepped_at < clock_timestamp() - interval '100 milliseconds'
FOR NO KEY UPDATE SKIP LOCKED;

-- name: SaveRollout :exec
UPDATE rollouts SET state = $2, progress = $3, finished_at = $4, stepped_at = clock_timestamp(), format = replica_format() WHERE id = $1;

-- name: RunningRolloutTargets :many
SELECT r.position, r.lane, r.target_id, r.change_id, c.state, (c.outcome -> 'error')::jsonb AS error, (c.outcome -> 'warnings')::jsonb AS warnings, (c.outcome ? 'edits' AND (c.outcome ? 'applied' OR c.outcome ? 'unverified'))::boolean AS wrote, t.name, t.undoing
FROM rollout_targets r,
    -- OFFSET keeps these as lookups, whatever the planner believes about a table that has just been filled.
    LATERAL (SELECT state, outcome FROM changes WHERE id = r.change_id OFFSET 0) c,
    LATERAL (SELECT name, undoing FROM targets WHERE id = r.target_id OFFSET 0) t
WHERE r.rollout_id = $1 AND r.state = 'running';

-- name: NextRolloutTargets :many
SELECT r.position, r.reverts, sqlc.embed(targets)
FROM (SELECT unnest(@lanes::text[]) AS lane, unnest(@room::integer[]) AS room) AS l,
    LATERAL (SELECT p.position, p.reverts, p.target_id FROM rollout_targets p
        WHERE p.rollout_id = @rollout_id AND p.state = 'pending' AND p.wave = @wave AND p.lane = l.lane COLLATE "C"
        ORDER BY p.position LIMIT l.room) r
    JOIN targets ON targets.id = r.target_id
ORDER BY r.position LIMIT @row_limit;

-- name: SetRolloutTarget :exec
UPDATE rollout_targets SET state = $3, change_id = $4 WHERE rollout_id = $1 AND position = $2;

-- name: ListRolloutTargets :many
SELECT r.position, r.wave, r.state, r.change_id, r.reverts, r.needs_approval, sqlc.embed(t), (c.outcome -> 'error')::jsonb AS error
FROM rollout_targets r JOIN targets t ON t.id = r.target_id LEFT JOIN changes c ON c.id = r.change_id AND c.finished_at IS NOT NULL
WHERE r.rollout_id = @rollout_id AND r.position > @after_position AND (@states::text[] IS NULL OR r.state = ANY (@states::text[]))
ORDER BY r.position LIMIT @row_limit;

-- name: RolloutSize :one
SELECT count(*)::integer FROM rollout_targets WHERE rollout_id = @rollout_id;

-- name: AnyHalted :one
SELECT EXISTS (SELECT FROM rollouts WHERE id = ANY (@ids::text[]) AND state <> 'running');

-- name: RolloutMarks :many
SELECT DISTINCT unnest(t.sensitive)::text FROM rollout_targets r JOIN targets t ON t.id = r.target_id WHERE r.rollout_id = $1;

-- name: DeleteValuesOf :exec
DELETE FROM stored_values WHERE target_id = $1;

-- name: KeepPreviews :exec
UPDATE rollout_targets r SET preview = p.preview::jsonb
FROM (SELECT unnest(@positions::integer[]) AS position, unnest(@previews::text[]) AS preview) p
WHERE r.rollout_id = @rollout_id AND r.position = p.position AND r.preview IS NULL;

-- name: GetPreviews :many
SELECT position, preview FROM rollout_targets WHERE rollout_id = @rollout_id AND position = ANY (@positions::integer[]) AND preview IS NOT NULL;

-- For each code, the first member's warning and how many members have one.
-- name: PreviewWarnings :many
SELECT DISTINCT ON (w.code) w.code, w.detail, t.name, count(*) OVER (PARTITION BY w.code)
FROM (SELECT DISTINCT ON (r.position, e ->> 'code') r.position, r.target_id, (e ->> 'code')::text AS code, (e ->> 'detail')::text AS detail
      FROM rollout_targets r, jsonb_array_elements(r.preview -> 'warnings') e WHERE r.rollout_id = $1) w
JOIN targets t ON t.id = w.target_id
ORDER BY w.code, w.position;

-- What a rollout asked goes to its first target, so that it is erased and expires as that target's values do.
-- name: HandOverValues :exec
UPDATE stored_values v SET target_id = (SELECT m.target_id FROM rollout_targets m WHERE m.rollout_id = @id AND m.position = 1)
WHERE v.target_id = @id AND strpos((SELECT r.request::text FROM rollouts r WHERE r.id = @id), v.id) > 0;

-- name: RevertOfRollout :one
SELECT coalesce(max(id), '')::text FROM rollouts WHERE request ? 'reverts' AND request ->> 'reverts' = @id::text AND state NOT IN ('rejected', 'cancelled');
