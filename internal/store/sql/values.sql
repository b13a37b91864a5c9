-- name: InsertValues :exec
INSERT INTO stored_values (id, key_id, ciphertext)
SELECT unnest(@ids::text[]), @key_id, unnest(@ciphertexts::bytea[])
ON CONFLICT (id) DO NOTHING;

-- name: GetValues :many
SELECT * FROM stored_values WHERE id = ANY (@ids::text[]);

-- name: InsertWrappedKey :exec
INSERT INTO wrapped_keys (name, key_id, ciphertext) VALUES ($1, $2, $3) ON CONFLICT (name) DO NOTHING;

-- name: GetWrappedKey :one
SELECT * FROM wrapped_keys WHERE name = $1;
