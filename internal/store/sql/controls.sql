-- name: AllPaused :one
SELECT paused FROM controls;

-- name: SetAllPaused :execrows
UPDATE controls SET paused = @paused WHERE paused <> @paused;

-- name: SetTargetPaused :execrows
UPDATE targets SET paused = @paused WHERE id = @id AND paused <> @paused;

-- Brings a target's next visit forward; during a lease, the one after this one.
-- name: Nudge :exec
UPDATE targets SET nudged = leased, due_at = CASE WHEN leased OR unfinished = 0 THEN due_at ELSE now() END WHERE id = $1;

-- name: DropWrite :exec
UPDATE targets SET epoch = epoch + 1, leased = false, writing = false, undoing = false, yields = false, failures = 0, unobserved = true, settled_at = now(),
    ended_seq = $2, progress = '{}', waiting_for = '', due_at = now()
WHERE id = $1;
