-- name: GetHashes :many
SELECT * FROM log_hashes WHERE index = ANY (@indexes::bigint[]);

-- name: InsertHashes :exec
INSERT INTO log_hashes (index, hash) SELECT unnest(@indexes::bigint[]), unnest(@hashes::bytea[]);

-- name: TreeSize :one
SELECT tree_size FROM log_head;

-- name: UnloggedChanges :many
SELECT c.id FROM changes c WHERE NOT EXISTS (SELECT FROM events e WHERE e.change_id = c.id) LIMIT 10;
