-- name: GetTarget :one
SELECT * FROM targets WHERE id = $1;

-- name: LockTargetOfChange :one
SELECT t.id FROM targets t WHERE t.id = (SELECT c.target_id FROM changes c WHERE c.id = $1) FOR NO KEY UPDATE;

-- name: TargetsNamed :many
SELECT * FROM targets WHERE name = $1 ORDER BY key;

-- name: ListTargets :many
SELECT * FROM targets
WHERE NOT missing AND (name, id) > (@after_name::text, @after_id::text) AND strpos(lower(key), @search::text) > 0
    AND (@reach::text = '' OR key ~* @reach)
ORDER BY name, id
LIMIT @row_limit;

-- name: TargetsUnder :many
SELECT * FROM targets WHERE starts_with(key, @key_prefix::text);

-- name: MarkPresent :exec
INSERT INTO targets (id, key, ref, name, platform, kind) VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT (id) DO UPDATE SET ref = excluded.ref, missing = false;

-- name: MarkMissing :exec
UPDATE targets SET missing = true WHERE id = $1 AND NOT missing;

-- name: CountFinished :exec
UPDATE targets SET unfinished = unfinished - @finished WHERE id = @id;

-- name: SetOwner :exec
UPDATE targets SET owner = $2 WHERE id = $1;

-- name: LatestActivity :many
SELECT t.id, coalesce((SELECT c.id FROM changes c WHERE c.target_id = t.id ORDER BY c.id DESC LIMIT 1), '')::text AS change_id,
    coalesce((SELECT s.since FROM target_states s WHERE s.target_id = t.id AND s.drift IS NOT NULL ORDER BY s.id DESC LIMIT 1), '0001-01-01Z')::timestamptz AS drifted_at
FROM targets t WHERE t.id = ANY (@ids::text[]);

-- name: SetNewest :exec
UPDATE targets SET newest = $2, newest_at = $3 WHERE id = $1;

-- name: TakePlace :one
UPDATE targets SET last_seq = last_seq + 1 WHERE id = $1 RETURNING last_seq;

-- name: FitSomeTarget :many
SELECT EXISTS (SELECT FROM targets WHERE NOT missing AND key ~* p.expression)
FROM (SELECT unnest(@expressions::text[]) AS expression, generate_series(1, cardinality(@expressions::text[])) AS n) p ORDER BY p.n;

-- name: ClaimScan :execrows
INSERT INTO scans AS s (area, worked_at) VALUES (@area, now())
ON CONFLICT (area) DO UPDATE SET worked_at = now() WHERE s.worked_at <= now() - make_interval(secs => @seconds::float8);

-- name: FailScan :exec
INSERT INTO scans (area, worked_at, failure, failing_until) VALUES (@area, '2000-01-01Z', @failure, now() + make_interval(secs => @seconds::float8))
ON CONFLICT (area) DO UPDATE SET worked_at = excluded.worked_at, failure = excluded.failure, failing_until = excluded.failing_until;

-- name: PassScan :exec
UPDATE scans SET failure = '', failing_until = NULL WHERE area = $1 AND failure <> '';

-- name: FailingScans :many
SELECT DISTINCT failure FROM scans WHERE failing_until > now() ORDER BY failure LIMIT 10;

-- name: LastScan :one
SELECT coalesce(max(worked_at), '2000-01-01Z')::timestamptz FROM scans;

-- name: NamesNear :many
SELECT DISTINCT name, ref FROM targets WHERE NOT missing AND (abs(length(name) - length(@name::text)) <= 3 OR strpos(name, @name) > 0) LIMIT 20000;
