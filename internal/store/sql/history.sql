-- name: Now :one
SELECT clock_timestamp()::timestamptz;

-- name: LockTarget :one
SELECT sqlc.embed(targets), clock_timestamp()::timestamptz AS now FROM targets WHERE id = $1 FOR NO KEY UPDATE;

-- A change is left out if those ahead of it come to max_bytes.
-- name: ChangesInEffectAfter :many
SELECT c.* FROM changes c JOIN (
    SELECT e.id, sum(e.size) OVER (ORDER BY e.seq) - e.size AS ahead FROM changes e
    WHERE e.target_id = @target_id AND e.seq > @seq AND e.finished_at IS NOT NULL AND (e.outcome ? 'applied' OR e.outcome ? 'unverified')
    ORDER BY e.seq LIMIT 1000) head ON head.id = c.id
WHERE head.ahead < @max_bytes::integer ORDER BY c.seq;

-- name: StateAt :one
SELECT * FROM target_states WHERE target_id = $1 AND since <= $2 ORDER BY since DESC, id DESC LIMIT 1;

-- name: FirstSeen :one
SELECT since FROM target_states WHERE target_id = $1 ORDER BY since LIMIT 1;

-- name: InsertState :exec
INSERT INTO target_states (target_id, since, workload, drift) VALUES ($1, $2, $3, $4);

-- name: SetKnown :exec
UPDATE targets SET known_etag = $2, known_seq = $3, unobserved = false, settled_at = greatest(settled_at, $4) WHERE id = $1;

-- name: GetBlame :many
SELECT * FROM blame WHERE target_id = $1;

-- name: SetBlame :exec
INSERT INTO blame (target_id, key, since, change_id, outsider)
SELECT @target_id, unnest(@keys::text[]), unnest(@since::timestamptz[]), unnest(@change_ids::text[]), unnest(@outsiders::text[])
ON CONFLICT (target_id, key) DO UPDATE SET since = excluded.since, change_id = excluded.change_id, outsider = excluded.outsider;

-- name: MarkUndone :exec
UPDATE changes SET undone_at = now() WHERE id = ANY (@ids::text[]) AND undone_at IS NULL;

-- name: StoredSizeOfChanges :one
SELECT coalesce(sum(pg_column_size(request) + pg_column_size(outcome) + pg_column_size(approval)), 0)::bigint FROM changes WHERE id = ANY (@ids::text[]);

-- name: ChangesByID :many
SELECT * FROM changes WHERE id = ANY (@ids::text[]);

-- A change's own events, and those of the writes that carried it, without the long list of what else they carried.
-- name: EventsOfChange :many
SELECT p.position, convert_to(regexp_replace(convert_from(e.body, 'UTF8'), '"changeIds":\[[^]]*\]', '"changeIds":[]'), 'UTF8')::bytea AS body
FROM events e JOIN event_positions p ON p.event_id = e.id
WHERE e.target_id = @target_id::text
    AND (e.change_id = @change_id::text OR e.change_id IS NULL AND strpos(substring(convert_from(e.body, 'UTF8') FROM '"changeIds":\[[^]]*\]'), @change_id::text) > 0)
    AND e.id >= (SELECT min(f.id) FROM events f WHERE f.change_id = @change_id::text)
    AND (NOT @done::boolean OR e.id <= (SELECT max(f.id) FROM events f WHERE f.change_id = @change_id::text))
ORDER BY e.id LIMIT 5000;

-- name: HasUnfinished :one
SELECT (EXISTS (SELECT FROM changes u WHERE u.target_id = $1 AND u.finished_at IS NULL) OR EXISTS (SELECT FROM changes e WHERE e.target_id = $1 AND e.due_at IS NOT NULL))::boolean;

-- name: EraseValues :many
DELETE FROM stored_values WHERE target_id = @target_id AND (name = ANY (@names::text[]) OR lower(name) = lower(nullif(@in_any_case::text, '')))
    AND (@ids::text[] IS NULL OR id = ANY (@ids::text[])) RETURNING id;

-- It spares what is in a present target's newest state, and what a scheduled change or an expiry needs.
-- name: EraseOldValues :many
DELETE FROM stored_values d WHERE d.used_at < @before AND d.id = ANY (ARRAY(
    SELECT v.id FROM stored_values v JOIN targets t ON t.id = v.target_id
    WHERE v.name <> '' AND v.name NOT LIKE '=secret/%' AND v.used_at < @before AND (t.missing OR NOT t.unobserved)
        AND NOT EXISTS (SELECT FROM changes c WHERE c.target_id = v.target_id AND c.finished_at IS NULL AND c.state <> 'scheduled')
        AND NOT EXISTS (SELECT FROM changes c WHERE c.target_id = v.target_id AND c.due_at IS NOT NULL AND strpos(c.request::text || c.outcome::text || c.approval::text, v.id) > 0)
        AND (t.missing OR 0 = coalesce((SELECT strpos(s.workload::text, v.id) FROM target_states s
            WHERE s.target_id = v.target_id ORDER BY s.since DESC, s.id DESC LIMIT 1), 0))
    LIMIT 5000))
RETURNING d.id, d.target_id;

-- A rollout's own values have no target, and go when it ends.
-- name: EraseOldSecrets :many
DELETE FROM stored_values d WHERE d.used_at < @before AND d.id = ANY (ARRAY(
    SELECT v.id FROM stored_values v JOIN targets t ON t.id = v.target_id
    WHERE v.name LIKE '=secret/%' AND v.used_at < @before
        AND NOT EXISTS (SELECT FROM changes c WHERE c.target_id = v.target_id AND c.finished_at IS NULL AND strpos(c.request::text || c.outcome::text, v.id) > 0)
        AND NOT EXISTS (SELECT FROM changes c WHERE c.target_id = v.target_id AND c.due_at IS NOT NULL AND strpos(c.outcome::text, v.id) > 0)
    LIMIT 5000))
RETURNING d.id, d.target_id;

-- name: MarkErased :exec
INSERT INTO erased_values (id, erased_at) SELECT unnest(@ids::text[]), clock_timestamp()
ON CONFLICT (id) DO UPDATE SET erased_at = excluded.erased_at;

-- name: DriftAt :one
SELECT s.drift, sqlc.embed(t) FROM target_states s JOIN targets t ON t.id = s.target_id
WHERE s.target_id = $1 AND s.since = $2 AND s.drift IS NOT NULL LIMIT 1;
