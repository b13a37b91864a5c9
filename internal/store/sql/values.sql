-- name: InsertValues :exec
INSERT INTO stored_values (id, key_id, ciphertext, target_id, name)
SELECT unnest(@ids::text[]), @key_id, unnest(@ciphertexts::bytea[]), @target_id, unnest(@names::text[])
ON CONFLICT (id) DO UPDATE SET used_at = now();

-- Past max_bytes it gives only the sizes.
-- name: GetValues :many
SELECT v.id, v.key_id, length(v.ciphertext) AS size, e.erased_at,
    (CASE WHEN sum(length(v.ciphertext)) OVER () <= @max_bytes::integer THEN v.ciphertext END)::bytea AS ciphertext
FROM stored_values v LEFT JOIN erased_values e ON e.id = v.id WHERE v.id = ANY (@ids::text[]);

-- name: InsertWrappedKey :exec
INSERT INTO wrapped_keys (name, key_id, ciphertext) VALUES ($1, $2, $3) ON CONFLICT (name) DO NOTHING;

-- name: GetWrappedKey :one
SELECT * FROM wrapped_keys WHERE name = $1;

-- Steps through the index from one key to the next, rather than read every value.
-- name: KeysInUse :many
WITH RECURSIVE used (key_id) AS (
    SELECT min(v.key_id) FROM stored_values v
    UNION ALL
    SELECT (SELECT min(v.key_id) FROM stored_values v WHERE v.key_id > used.key_id) FROM used WHERE used.key_id IS NOT NULL
)
SELECT used.key_id::text FROM used WHERE used.key_id IS NOT NULL
UNION SELECT w.key_id COLLATE "C" FROM wrapped_keys w;

-- name: LockValuesUnder :many
SELECT * FROM stored_values WHERE key_id = $1 LIMIT 200 FOR NO KEY UPDATE;

-- name: LockWrappedKeysUnder :many
SELECT * FROM wrapped_keys WHERE key_id = $1 FOR NO KEY UPDATE;

-- A label is a value's id or a wrapped key's name, which never look alike.
-- name: ReplaceCiphertexts :exec
WITH fresh AS (SELECT unnest(@labels::text[]) AS label, unnest(@ciphertexts::bytea[]) AS ciphertext),
wrapped AS (UPDATE wrapped_keys w SET key_id = @key_id, ciphertext = fresh.ciphertext FROM fresh WHERE w.name = fresh.label)
UPDATE stored_values v SET key_id = @key_id, ciphertext = fresh.ciphertext FROM fresh WHERE v.id = fresh.label;

-- name: ReplaceValues :exec
INSERT INTO stored_values (id, key_id, ciphertext, target_id, name)
SELECT unnest(@ids::text[]), @key_id, unnest(@ciphertexts::bytea[]), @target_id, unnest(@names::text[])
ON CONFLICT (id) DO UPDATE SET key_id = excluded.key_id, ciphertext = excluded.ciphertext, used_at = now();
