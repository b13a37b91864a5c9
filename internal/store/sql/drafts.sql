-- Each person keeps only the newest.
-- name: SaveDraft :exec
WITH surplus AS (DELETE FROM drafts o WHERE o.actor_id = @actor_id AND o.id IN (SELECT n.id FROM drafts n WHERE n.actor_id = @actor_id AND n.id <> @id ORDER BY n.saved_at DESC OFFSET 50))
INSERT INTO drafts (actor_id, id, place, content) VALUES (@actor_id, @id, @place, @content)
ON CONFLICT (actor_id, id) DO UPDATE SET place = excluded.place, content = excluded.content, saved_at = now() WHERE drafts.result = '';

-- name: GetDraft :one
SELECT * FROM drafts WHERE actor_id = @actor_id AND (id = @id OR place = nullif(@place::text, '') AND result = '') ORDER BY saved_at DESC LIMIT 1;

-- name: CloseDraft :exec
UPDATE drafts SET content = '', result = $3 WHERE actor_id = $1 AND id = $2 AND result = '';

-- name: DeleteOldDrafts :exec
DELETE FROM drafts WHERE saved_at < now() - interval '8 hours';
