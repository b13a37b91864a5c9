-- name: InsertEvents :exec
WITH inserted AS (
    INSERT INTO events (target_id, change_id, body)
    SELECT nullif(unnest(sqlc.arg(target_ids)::text[]), ''), nullif(unnest(sqlc.arg(change_ids)::text[]), ''), unnest(sqlc.arg(bodies)::bytea[])
    RETURNING id
)
INSERT INTO unpositioned_events SELECT id FROM inserted;

-- name: AnyUnpositioned :one
SELECT (EXISTS (SELECT FROM unpositioned_events) OR tree_size < size)::boolean FROM log_head;

-- name: LockLogHead :one
SELECT size, tree_size FROM log_head FOR UPDATE;

-- name: PositionEvents :execrows
WITH taken AS (
    DELETE FROM unpositioned_events
    WHERE event_id = ANY (ARRAY(SELECT event_id FROM unpositioned_events ORDER BY event_id LIMIT sqlc.arg(row_limit)))
    RETURNING event_id
)
INSERT INTO event_positions (position, event_id)
SELECT sqlc.arg(size)::bigint + row_number() OVER (ORDER BY event_id), event_id FROM taken;

-- name: SetLogHead :exec
UPDATE log_head SET size = $1, tree_size = $2;

-- It stops once the events come to max_bytes. OFFSET keeps it a lookup for each position: as a plain join, a long page is planned as a scan of every event.
-- name: EventsAfter :many
SELECT page.position, page.body FROM (
    SELECT p.position, e.body, sum(length(e.body)) OVER (ORDER BY p.position) - length(e.body) AS ahead
    FROM event_positions p, LATERAL (SELECT body FROM events WHERE id = p.event_id OFFSET 0) e
    WHERE p.position > @after AND (@positions::bigint[] IS NULL OR p.position = ANY (@positions::bigint[]))
    ORDER BY p.position LIMIT @row_limit) page
WHERE page.ahead < @max_bytes::integer ORDER BY page.position;
