-- name: SetConfigDigest :execrows
UPDATE controls SET config_digest = @digest WHERE config_digest <> @digest;

-- A new subscriber starts from now.
-- name: AddSubscribers :exec
INSERT INTO subscribers (name, position) SELECT unnest(@names::text[]), size FROM log_head ON CONFLICT (name) DO NOTHING;

-- name: ClaimSubscriber :one
UPDATE subscribers SET epoch = epoch + 1, due_at = now() + make_interval(secs => @seconds::float8)
WHERE name = @name AND due_at <= now() AND position < (SELECT size FROM log_head)
RETURNING *;

-- name: AdvanceSubscriber :execrows
UPDATE subscribers SET position = @position, failures = @failures, failure = @failure, due_at = now() + make_interval(secs => @seconds::float8)
WHERE name = @name AND epoch = @epoch;

-- name: ListSubscribers :many
SELECT s.name, s.failure, (h.size - s.position)::bigint AS lag FROM subscribers s, log_head h;

-- Claiming also schedules the next try, in case this one fails or is cut short.
-- name: ClaimCallbacks :many
UPDATE callbacks b SET failures = failures + 1, due_at = now() + make_interval(secs => least(2 ^ least(failures, 12) + 10, 3600))
FROM changes c, stored_values v
WHERE b.due_at <= now() AND c.id = b.change_id AND c.finished_at IS NOT NULL AND v.id = b.change_id
RETURNING b.change_id, b.failures, c.state, v.key_id, v.ciphertext;

-- name: DeleteCallback :exec
WITH gone AS (DELETE FROM callbacks WHERE change_id = $1)
DELETE FROM stored_values WHERE id = $1;
