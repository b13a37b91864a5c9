-- Takes places in the queues of distinct targets (one each, or none for a change that awaits
-- approval or its time), and stores what goes with each. A target whose queue is full does not come back, though it has some more room for urgent ones.
-- A single change is due ahead of a rollout's, and one that can pass an open write has that looked at now.
-- name: Enqueue :many
WITH placed AS (
    INSERT INTO targets AS t (id, key, ref, name, platform, kind, sensitive, last_seq, unfinished, bulk, format, due_at)
    SELECT n.id, n.key, n.ref, n.name, n.platform, n.kind, ARRAY(SELECT jsonb_array_elements_text(n.marks::jsonb)), n.places, n.places, n.bulk,
        CASE WHEN n.places = 0 THEN 1 ELSE @format::integer END,
        CASE WHEN n.places = 0 THEN NULL WHEN n.bulk THEN now() ELSE now() - interval '1 minute' END
    FROM (SELECT unnest(@target_ids::text[]) AS id, unnest(@keys::text[]) AS key, unnest(@refs::text[]) AS ref, unnest(@names::text[]) AS name,
        unnest(@platforms::text[]) AS platform, unnest(@kinds::text[]) AS kind, unnest(@sensitive::text[]) AS marks,
        unnest(@places::integer[]) AS places, unnest(@bulk::boolean[]) AS bulk) n
    ORDER BY n.id COLLATE "C"
    ON CONFLICT (id) DO UPDATE SET
        last_seq = t.last_seq + excluded.last_seq,
        unfinished = t.unfinished + excluded.unfinished,
        format = greatest(t.format, excluded.format),
        bulk = CASE WHEN excluded.unfinished = 0 THEN t.bulk ELSE excluded.bulk AND (t.bulk OR t.unfinished = 0) END,
        nudged = t.nudged OR excluded.unfinished > 0 AND t.leased AND (t.bulk AND NOT excluded.bulk OR t.yields OR t.id = ANY (@urgent_ids::text[])),
        due_at = CASE WHEN NOT t.leased AND (t.unfinished = 0 OR t.bulk AND NOT excluded.bulk OR t.yields OR t.id = ANY (@urgent_ids::text[])) THEN least(t.due_at, excluded.due_at)
            ELSE coalesce(t.due_at, excluded.due_at) END,
        sensitive = CASE WHEN t.sensitive @> excluded.sensitive THEN t.sensitive ELSE ARRAY(SELECT DISTINCT unnest(t.sensitive || excluded.sensitive)) END
    WHERE t.unfinished < @capacity OR t.unfinished < @urgent_capacity AND t.id = ANY (@urgent_ids::text[])
    RETURNING *
), accepted AS (
    -- These arrays are in the order of the targets', or empty.
    SELECT c.*, placed.last_seq * c.places AS seq
    FROM (SELECT generate_series(1, cardinality(@ids::text[])) AS n, unnest(@ids::text[]) AS id, unnest(@target_ids::text[]) AS target_id,
        unnest(@places::integer[]) AS places, unnest(@actor_ids::text[]) AS actor_id, unnest(@idempotency_keys::text[]) AS idempotency_key,
        unnest(@request_hashes::text[]) AS request_hash, unnest(@sizes::integer[]) AS size, unnest(@requests::text[]) AS request,
        unnest(@states::text[]) AS state, unnest(@approvals::text[]) AS approval, unnest(@events::bytea[]) AS event,
        unnest(@has_callbacks::boolean[]) AS has_callback) c
    JOIN placed ON placed.id = c.target_id
    WHERE c.id IS NOT NULL
), made AS (
    INSERT INTO changes (id, target_id, seq, actor_id, idempotency_key, request_hash, size, request, state, approval, expires_at, due_at, format)
    SELECT id, target_id, seq, actor_id, nullif(idempotency_key, ''), request_hash, size, request::jsonb, state, approval::jsonb,
        (approval::jsonb ->> 'expiresAt')::timestamptz, (request::jsonb ->> 'notBefore')::timestamptz, @format::integer
    FROM accepted
), found_by AS (
    INSERT INTO change_terms (term, change_id)
    SELECT w.term, accepted.id FROM (SELECT unnest(@terms::text[]) AS term, unnest(@term_owners::integer[]) AS n) w JOIN accepted ON accepted.n = w.n
), kept AS (
    INSERT INTO stored_values (id, key_id, ciphertext, target_id, name)
    SELECT v.id, @key_id, v.ciphertext, accepted.target_id, v.name
    FROM (SELECT unnest(@value_ids::text[]) AS id, unnest(@value_names::text[]) AS name, unnest(@ciphertexts::bytea[]) AS ciphertext,
        unnest(@value_owners::integer[]) AS n) v JOIN accepted ON accepted.n = v.n
    ON CONFLICT (id) DO UPDATE SET used_at = now()
), to_report AS (
    INSERT INTO callbacks (change_id) SELECT id FROM accepted WHERE has_callback
), logged AS (
    INSERT INTO events (target_id, change_id, body) SELECT target_id, id, event FROM accepted ORDER BY n RETURNING id
), to_position AS (
    INSERT INTO unpositioned_events SELECT id FROM logged
)
SELECT * FROM placed;
