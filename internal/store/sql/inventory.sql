-- An empty digest stands for whichever is stored. It returns the targets whose entries are as given, or newer.
-- name: ConfirmInventory :many
WITH given AS (SELECT unnest(@ids::text[]) AS id, unnest(@digests::text[]) AS digest),
held AS MATERIALIZED (
    SELECT i.target_id FROM inventory i JOIN given g ON g.id = i.target_id
    WHERE g.digest IN ('', i.digest) OR i.seen_at > @seen_at ORDER BY i.target_id FOR NO KEY UPDATE OF i
)
UPDATE inventory u SET seen_at = greatest(u.seen_at, @seen_at) FROM held WHERE u.target_id = held.target_id RETURNING u.target_id;

-- name: SaveInventory :exec
WITH saved AS (
    INSERT INTO inventory AS i (target_id, digest, seen_at) VALUES (@target_id, @digest, @seen_at)
    ON CONFLICT (target_id) DO UPDATE SET digest = excluded.digest, seen_at = excluded.seen_at WHERE i.seen_at <= excluded.seen_at
    RETURNING target_id
)
INSERT INTO stored_values (id, key_id, ciphertext, target_id) SELECT 'inventory:' || saved.target_id, @key_id, @ciphertext, saved.target_id FROM saved
ON CONFLICT (id) DO UPDATE SET key_id = excluded.key_id, ciphertext = excluded.ciphertext;

-- name: DropInventory :exec
WITH dropped AS (DELETE FROM inventory WHERE inventory.target_id = @target_id RETURNING inventory.target_id)
DELETE FROM stored_values WHERE id IN (SELECT 'inventory:' || dropped.target_id FROM dropped);

-- A target is left out if those ahead of it come to max_bytes.
-- name: ListInventory :many
SELECT t.id, t.key, t.ref, t.name, t.platform, t.kind, t.sensitive, t.seen_at, t.key_id, t.ciphertext FROM (
    SELECT p.*, i.seen_at, v.key_id, v.ciphertext, sum(coalesce(length(v.ciphertext), 0)) OVER (ORDER BY p.name, p.id) - coalesce(length(v.ciphertext), 0) AS ahead
    FROM (SELECT s.id, s.key, s.ref, s.name, s.platform, s.kind, s.sensitive FROM targets s
          WHERE NOT s.missing AND (s.name, s.id) > (@after_name::text, @after_id::text) AND (@id::text = '' OR s.id = @id)
              AND (@reach::text = '' OR s.key ~* @reach) AND (@pattern::text = '' OR s.key ~* @pattern OR s.name ~* @pattern)
          ORDER BY s.name, s.id LIMIT 1000) p
    LEFT JOIN inventory i ON i.target_id = p.id
    LEFT JOIN stored_values v ON v.id = 'inventory:' || p.id) t
WHERE t.ahead < @max_bytes::integer ORDER BY t.name, t.id;
