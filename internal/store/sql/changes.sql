-- name: GetChange :one
SELECT * FROM changes WHERE id = $1;

-- Changes and rollouts each have keys of their own.
-- name: FindByKey :one
SELECT c.id, c.request_hash FROM changes c WHERE NOT @rollout::boolean AND c.actor_id = @actor_id AND c.idempotency_key = @key::text
UNION ALL
SELECT r.id, r.request_hash FROM rollouts r WHERE @rollout::boolean AND r.actor_id = @actor_id AND r.idempotency_key = @key::text;

-- name: TargetsByID :many
SELECT sqlc.embed(targets), (SELECT c.paused FROM controls c)::boolean AS all_paused FROM targets WHERE id = ANY (@ids::text[]);

-- Statements are planned with their arguments, so the unused filters fold away.
-- name: ListChanges :many
SELECT * FROM changes
WHERE id >= @from_id AND id < @before_id
    AND (@target_id::text = '' OR target_id = @target_id)
    AND (@target_ids::text[] IS NULL OR target_id = ANY (@target_ids::text[]))
    AND (@state::text = '' OR state = @state)
    AND (@terms::text[] IS NULL OR NOT EXISTS (SELECT FROM unnest(@terms::text[]) AS wanted (term)
        WHERE NOT EXISTS (SELECT FROM change_terms o WHERE o.term = wanted.term COLLATE "C" AND o.change_id = changes.id)))
ORDER BY id DESC
LIMIT @row_limit;

-- It walks one term's changes, newest first, and looks the other terms up.
-- name: SearchChanges :many
SELECT c.* FROM change_terms t JOIN changes c ON c.id = t.change_id
WHERE t.term = @term AND t.change_id >= @from_id AND t.change_id < @before_id
    AND (@target_id::text = '' OR c.target_id = @target_id)
    AND (@target_ids::text[] IS NULL OR c.target_id = ANY (@target_ids::text[]))
    AND (@state::text = '' OR c.state = @state)
    AND NOT EXISTS (SELECT FROM unnest(@more_terms::text[]) AS wanted (term)
        WHERE NOT EXISTS (SELECT FROM change_terms o WHERE o.term = wanted.term COLLATE "C" AND o.change_id = t.change_id))
ORDER BY t.change_id DESC
LIMIT @row_limit;

-- name: UnfinishedChanges :many
SELECT * FROM changes
WHERE target_id = @target_id AND finished_at IS NULL AND seq > 0 AND (state = 'queued') = @queued::boolean
ORDER BY seq
LIMIT @row_limit;

-- name: UrgentChanges :many
SELECT * FROM changes WHERE target_id = @target_id AND finished_at IS NULL AND request ? 'urgent' AND state = 'queued'
ORDER BY seq
LIMIT @row_limit;

-- name: FinishedAmong :many
SELECT id FROM changes WHERE id = ANY (@ids::text[]) AND finished_at IS NOT NULL;

-- Updates only those that are still as they were read.
-- name: UpdateChanges :execrows
UPDATE changes SET
    state = u.state, seq = u.seq, outcome = u.outcome::jsonb,
    finished_at = CASE WHEN u.done THEN @now::timestamptz END
FROM (SELECT unnest(@ids::text[]) AS id, unnest(@was::text[]) AS was, unnest(@states::text[]) AS state, unnest(@seqs::bigint[]) AS seq,
    unnest(@outcomes::text[]) AS outcome, unnest(@done::boolean[]) AS done, unnest(@cancelled_by::text[]) AS cancelled_by) AS u
WHERE changes.id = u.id AND changes.state = u.was AND changes.cancelled_by = u.cancelled_by;

-- name: RequestCancel :exec
UPDATE changes SET cancelled_by = $2 WHERE id = $1;

-- name: SaveApproval :exec
UPDATE changes SET approval = $2, format = replica_format() WHERE id = $1;

-- name: ReleaseChange :exec
UPDATE changes SET state = 'queued', seq = $2, ready_at = now() WHERE id = $1;

-- name: ExpiredChanges :many
SELECT id FROM changes WHERE state = 'awaiting_approval' AND expires_at <= now() LIMIT 100;
