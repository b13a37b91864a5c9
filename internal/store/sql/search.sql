-- A search takes the newest ids from each index that it could use, and then sifts those that reach furthest back.
-- Statements are planned with their arguments, so the unused filters fold away.

-- name: TargetsMatching :many
SELECT id FROM targets WHERE (@reach::text = '' OR key ~* @reach) AND (@pattern::text = '' OR key ~* @pattern OR name ~* @pattern)
    AND (@id::text = '' OR id = @id);

-- name: NewestChanges :many
SELECT id FROM changes WHERE id >= @from_id AND id < @before_id AND (@state::text = '' OR state = @state) ORDER BY id DESC LIMIT @row_limit;

-- name: NewestWithTerm :many
SELECT change_id FROM change_terms WHERE term = @term AND change_id >= @from_id AND change_id < @before_id ORDER BY change_id DESC LIMIT @row_limit;

-- Only the targets with the newest changes can have any among the newest of all. Each gives at most its share.
-- name: NewestOfTargets :many
WITH heads AS (
    SELECT h.target_id FROM (SELECT unnest(@target_ids::text[]) COLLATE "C" AS id) t,
        LATERAL (SELECT c.id, c.target_id FROM changes c WHERE c.target_id = t.id AND (c.target_id, c.id) < (t.id, @before_id::text) AND c.id >= @from_id::text
                 ORDER BY c.target_id DESC, c.id DESC LIMIT 1) h
    ORDER BY h.id DESC LIMIT @row_limit
)
SELECT n.id, (n.nth = @share::integer)::boolean AS ends_share FROM heads,
    LATERAL (SELECT c.id, row_number() OVER (ORDER BY c.id DESC) AS nth FROM changes c
             WHERE c.target_id = heads.target_id AND (c.target_id, c.id) < (heads.target_id, @before_id::text) AND c.id >= @from_id::text
             ORDER BY c.target_id DESC, c.id DESC LIMIT @share::integer) n
ORDER BY n.id DESC LIMIT @row_limit;

-- Adding nothing to a column keeps the planner to the ids. A caller sees its own changes, and those of which its grants cover every name.
-- name: SiftChanges :many
SELECT c.id, c.size FROM changes c
WHERE c.id = ANY (@ids::text[])
    AND (@target_ids::text[] IS NULL OR (c.target_id || '') = ANY (@target_ids::text[]))
    AND (@state::text = '' OR (c.state || '') = @state)
    AND NOT EXISTS (SELECT FROM unnest(@terms::text[]) AS wanted (term)
                    WHERE NOT EXISTS (SELECT FROM change_terms o WHERE o.term = wanted.term COLLATE "C" AND o.change_id = c.id OFFSET 0))
    AND (@whole::text = '' OR c.actor_id = @actor_id OR (SELECT t.key ~* @whole FROM targets t WHERE t.id = c.target_id)
         OR NOT EXISTS (SELECT FROM jsonb_array_elements(c.request -> 'operations') op WHERE NOT EXISTS (
            SELECT FROM (SELECT unnest(@names::text[]) AS name, unnest(@names_on::text[]) AS target) g, targets t
            WHERE t.id = c.target_id AND t.key ~* g.target AND op -> 'key' ->> 'name' ~ g.name)))
ORDER BY c.id DESC LIMIT @row_limit;

-- It is NewestOfTargets for the log, oldest first.
-- name: PositionsOfTargets :many
WITH heads AS (
    SELECT h.target_id FROM (SELECT unnest(@target_ids::text[]) COLLATE "C" AS id) t,
        LATERAL (SELECT e.position, e.target_id FROM target_events e WHERE e.target_id = t.id AND e.position > @after ORDER BY e.position LIMIT 1) h
    ORDER BY h.position LIMIT @row_limit
)
SELECT n.position, (n.nth = @share::integer)::boolean AS ends_share FROM heads,
    LATERAL (SELECT e.position, row_number() OVER (ORDER BY e.position) AS nth FROM target_events e
             WHERE e.target_id = heads.target_id AND e.position > @after ORDER BY e.position LIMIT @share::integer) n
ORDER BY n.position LIMIT @row_limit;

-- name: NewestDrifts :many
SELECT id FROM target_states WHERE drift IS NOT NULL AND id < @before_id ORDER BY id DESC LIMIT @row_limit;

-- name: NewestDriftsOfTargets :many
SELECT n.id, (n.nth = @share::integer)::boolean AS ends_share FROM (SELECT unnest(@target_ids::text[]) COLLATE "C" AS id) t,
    LATERAL (SELECT s.id, row_number() OVER (ORDER BY s.id DESC) AS nth FROM target_states s
             WHERE s.target_id = t.id AND s.drift IS NOT NULL AND (s.target_id, s.id) < (t.id, @before_id::bigint)
             ORDER BY s.target_id DESC, s.id DESC LIMIT @share::integer) n
ORDER BY n.id DESC LIMIT @row_limit;

-- name: SiftDrifts :many
SELECT s.id, pg_column_size(s.drift)::integer AS size,
    ((@whole::text = '' OR EXISTS (
        SELECT FROM jsonb_array_elements(s.drift -> 'edits') e
        WHERE (SELECT t.key ~* @whole OR EXISTS (SELECT FROM (SELECT unnest(@names::text[]) AS name, unnest(@names_on::text[]) AS target) g
                                                   WHERE t.key ~* g.target AND e -> 'key' ->> 'name' ~ g.name)
                 FROM targets t WHERE t.id = s.target_id))))::boolean AS wanted
FROM target_states s WHERE s.id = ANY (@ids::bigint[]) ORDER BY s.id DESC;

-- name: DriftsByID :many
SELECT s.id, s.since, s.drift, sqlc.embed(t) FROM target_states s JOIN targets t ON t.id = s.target_id WHERE s.id = ANY (@ids::bigint[]) AND s.drift IS NOT NULL ORDER BY s.id DESC;
