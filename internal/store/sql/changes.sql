-- name: GetChange :one
SELECT * FROM changes WHERE id = $1;

-- Changes and rollouts each have keys of their own.
-- name: FindByKey :one
SELECT c.id, c.request_hash FROM changes c WHERE NOT @rollout::boolean AND c.actor_id = @actor_id AND c.idempotency_key = @key::text
UNION ALL
SELECT r.id, r.request_hash FROM rollouts r WHERE @rollout::boolean AND r.actor_id = @actor_id AND r.idempotency_key = @key::text;

-- name: TargetsByID :many
SELECT sqlc.embed(targets), (SELECT c.paused FROM controls c)::boolean AS all_paused FROM targets WHERE id = ANY (@ids::text[]);

-- Here and below, a change is left out if those ahead of it come to max_bytes.
-- name: UnfinishedChanges :many
SELECT c.* FROM changes c JOIN (
    SELECT u.id, sum(u.size) OVER (ORDER BY u.seq) - u.size AS ahead FROM changes u
    WHERE u.target_id = @target_id AND u.finished_at IS NULL AND u.seq > 0 AND (u.state = 'queued') = @queued::boolean
    ORDER BY u.seq LIMIT @row_limit) head ON head.id = c.id
WHERE (NOT @queued::boolean OR head.ahead < @max_bytes::integer) ORDER BY c.seq;

-- name: UrgentChanges :many
SELECT c.* FROM changes c JOIN (
    SELECT u.id, sum(u.size) OVER (ORDER BY u.seq) - u.size AS ahead FROM changes u
    WHERE u.target_id = @target_id AND u.finished_at IS NULL AND u.request ? 'urgent' AND u.state = 'queued'
    ORDER BY u.seq LIMIT @row_limit) head ON head.id = c.id
WHERE head.ahead < @max_bytes::integer ORDER BY c.seq;

-- It fails unless all are still as they were read.
-- name: UpdateChanges :exec
WITH updated AS (
    UPDATE changes SET
        state = u.state, seq = u.seq, outcome = u.outcome::jsonb, due_at = nullif(u.expires_at, '0001-01-01Z'),
        finished_at = CASE WHEN u.done THEN @now::timestamptz END
    FROM (SELECT unnest(@ids::text[]) AS id, unnest(@was::text[]) AS was, unnest(@states::text[]) AS state, unnest(@seqs::bigint[]) AS seq,
                 unnest(@outcomes::text[]) AS outcome, unnest(@done::boolean[]) AS done, unnest(@cancelled_by::text[]) AS cancelled_by,
                 unnest(@expires_at::timestamptz[]) AS expires_at) AS u
    WHERE changes.id = u.id AND changes.state = u.was AND changes.cancelled_by = u.cancelled_by
    RETURNING 1
)
SELECT require(count(*) = cardinality(@ids::text[]), 'AM002') FROM updated;

-- name: RequestCancel :exec
UPDATE changes SET cancelled_by = $2 WHERE id = $1;

-- name: SaveApproval :exec
UPDATE changes SET approval = $2, format = replica_format() WHERE id = $1;

-- name: ReleaseChange :exec
UPDATE changes SET state = 'queued', seq = $2, ready_at = now(), due_at = NULL WHERE id = $1;

-- name: ExpiredChanges :many
SELECT id FROM changes WHERE state = 'awaiting_approval' AND expires_at <= now() LIMIT 100;
