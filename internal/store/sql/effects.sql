-- Each of these gives the newest of one type of history item from before a place in the order. Statements are planned with their arguments, so the unused filters fold away.

-- name: ChangesByEffect :many
SELECT c.id, coalesce(c.finished_at, '9999-01-01Z')::timestamptz AS at, c.size FROM changes c
WHERE (coalesce(c.finished_at, '9999-01-01Z'), c.id) < (@before::timestamptz, @before_id::text) AND coalesce(c.finished_at, '9999-01-01Z') >= @since::timestamptz
    AND (@target_ids::text[] IS NULL OR c.target_id = ANY (@target_ids::text[])) AND (@target_id::text = '' OR c.target_id = @target_id)
    AND (@state::text = '' OR c.state = @state) AND (@id_part::text = '' OR strpos(c.id, @id_part) > 0)
    AND (NOT @pending::boolean OR c.finished_at IS NULL OR c.due_at IS NOT NULL)
    AND (@rarest::text = '' OR c.id IN (SELECT w.change_id FROM change_terms w WHERE w.term = @rarest))
    AND (@names::text[] IS NULL OR c.id IN (SELECT w.change_id FROM change_terms w WHERE w.term = ANY (@names::text[])))
    AND (@actors::text[] IS NULL OR c.id IN (SELECT w.change_id FROM change_terms w WHERE w.term = ANY (@actors::text[])))
    AND NOT EXISTS (SELECT FROM unnest(@terms::text[]) AS wanted (term)
        WHERE NOT EXISTS (SELECT FROM change_terms o WHERE o.term = wanted.term COLLATE "C" AND o.change_id = c.id OFFSET 0))
ORDER BY coalesce(c.finished_at, '9999-01-01Z') DESC, c.id DESC LIMIT @row_limit;

-- It skips from each term of a kind to the next, so its cost does not grow with the number of changes.
-- name: TermsLike :many
WITH RECURSIVE found AS (
    SELECT min(f.term) AS term FROM change_terms f WHERE f.term >= @kind::text
    UNION ALL SELECT (SELECT min(w.term) FROM change_terms w WHERE w.term > found.term) AS term FROM found WHERE starts_with(found.term, @kind::text)
)
SELECT found.term::text AS term FROM found WHERE found.term COLLATE "default" ILIKE (@kind::text || @pattern::text);

-- name: RolloutsByEffect :many
SELECT r.id, coalesce(r.finished_at, '9999-01-01Z')::timestamptz AS at FROM rollouts r
WHERE (coalesce(r.finished_at, '9999-01-01Z'), r.id) < (@before::timestamptz, @before_id::text) AND coalesce(r.finished_at, '9999-01-01Z') >= @since::timestamptz
    AND (@target_ids::text[] IS NULL OR r.id IN (SELECT m.rollout_id FROM rollout_targets m WHERE m.target_id = ANY (@target_ids::text[])))
    AND (@state::text = '' OR r.state = @state) AND (@id_part::text = '' OR strpos(r.id, @id_part) > 0) AND (NOT @pending::boolean OR r.finished_at IS NULL)
ORDER BY 2 DESC, r.id DESC LIMIT @row_limit;

-- name: DriftsByEffect :many
SELECT s.id, s.since AS at, pg_column_size(s.drift)::integer AS size FROM target_states s
WHERE s.drift IS NOT NULL AND s.since >= @since::timestamptz AND s.since <= @before::timestamptz AND (s.since < @before OR ('edit_' || s.id) COLLATE "C" < @before_id::text)
    AND (@target_ids::text[] IS NULL OR s.target_id = ANY (@target_ids::text[])) AND (@author::text = '' OR s.drift ->> 'by' ILIKE @author)
    AND (@name::text = '' OR EXISTS (SELECT FROM jsonb_array_elements(s.drift -> 'edits') e WHERE e -> 'key' ->> 'name' ILIKE @name))
ORDER BY s.since DESC, s.id::text COLLATE "C" DESC LIMIT @row_limit;

-- name: DeploysByEffect :many
SELECT sqlc.embed(d), sqlc.embed(t) FROM deploys d JOIN targets t ON t.id = d.target_id
WHERE (d.seen_at, d.id) < (@before::timestamptz, @before_id::text) AND d.seen_at >= @since::timestamptz
    AND (@target_ids::text[] IS NULL OR d.target_id = ANY (@target_ids::text[])) AND (@author::text = '' OR d.author ILIKE @author)
ORDER BY d.seen_at DESC, d.id DESC LIMIT @row_limit;

-- name: InsertDeploy :exec
INSERT INTO deploys (id, target_id, seen_at, author, before, after) VALUES ($1, $2, $3, $4, $5, $6);

-- name: SetImages :exec
UPDATE targets SET images = $2, settled_at = greatest(settled_at, $3) WHERE id = $1;

-- name: SetManaged :exec
UPDATE targets SET managed = ARRAY(SELECT unnest(managed) EXCEPT SELECT unnest(@removed::text[]) UNION SELECT unnest(@added::text[])) WHERE id = @id;

-- name: LatestRevert :one
SELECT id FROM changes WHERE target_id = @target_id AND id > @id AND request ->> 'reverts' = @id AND (finished_at IS NULL OR outcome ? 'applied' OR state = 'succeeded')
ORDER BY id DESC LIMIT 1;
