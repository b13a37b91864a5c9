-- An expired lease is just a due row. A paused target is visited only to follow its open write.
-- name: Claim :many
WITH due AS MATERIALIZED (
    SELECT id FROM targets WHERE due_at <= now() AND (writing OR NOT (paused OR (SELECT c.paused FROM controls c)))
        AND format <= (SELECT set_config('amend.format', @format::text, true)::integer)
    ORDER BY due_at LIMIT @row_limit
    FOR NO KEY UPDATE SKIP LOCKED
)
UPDATE targets SET epoch = epoch + 1, leased = true, nudged = false, due_at = now() + make_interval(secs => @seconds::float8)
WHERE id = ANY (ARRAY(SELECT id FROM due))
RETURNING sqlc.embed(targets), now()::timestamptz AS now, (SELECT c.paused FROM controls c)::boolean AS all_paused;

-- name: Renew :execrows
UPDATE targets SET due_at = now() + make_interval(secs => @seconds::float8)
WHERE id = @id AND epoch = @epoch AND leased;

-- Locks the target and declares the replica's format. It fails if another worker has claimed the target since, or a pause forbids sending.
-- name: Fence :exec
WITH locked AS MATERIALIZED (
    SELECT t.paused OR (SELECT c.paused FROM controls c) AS held FROM targets t WHERE t.id = @id AND t.epoch = @epoch AND t.leased FOR NO KEY UPDATE
)
SELECT set_config('amend.format', @format::text, true), require(count(*) = 1, 'AM001'), require(NOT (@sends::boolean AND bool_or(held)), 'AM002') FROM locked;

-- name: SaveProgress :exec
UPDATE targets SET
    progress = @progress,
    unfinished = unfinished - @finished,
    newest = CASE WHEN @newest_at::timestamptz > newest_at THEN @newest::bigint ELSE newest END,
    newest_at = greatest(newest_at, @newest_at::timestamptz),
    yields = @yields,
    ended_seq = @ended_seq,
    failures = CASE WHEN @leased THEN failures ELSE 0 END,
    memo = coalesce(@memo::text[], '{}'),
    unobserved = unobserved OR writing OR @finished > 0,
    settled_at = CASE WHEN writing THEN now() ELSE settled_at END,
    writing = @writing,
    undoing = @undoing,
    waiting_for = @waiting_for,
    leased = @leased,
    format = CASE WHEN unfinished > @finished THEN replica_format() ELSE 1 END,
    due_at = CASE WHEN nudged AND NOT @leased THEN now()
        WHEN @leased OR unfinished > @finished
        THEN now() + make_interval(secs => @seconds::float8) END
WHERE id = @id;

-- name: QueueStats :one
SELECT count(*) AS depth, coalesce(extract(epoch FROM now() - min(ready_at)), 0)::float8 AS oldest_seconds
FROM changes WHERE finished_at IS NULL AND seq > 0;

-- At the limit, the target is left alone until someone acts on it.
-- name: CountFailure :one
UPDATE targets SET failures = failures + 1, waiting_for = @waiting_for, leased = failures + 1 < @most::integer, due_at = CASE WHEN failures + 1 < @most::integer THEN due_at END
WHERE id = @id AND epoch = @epoch
RETURNING failures;
