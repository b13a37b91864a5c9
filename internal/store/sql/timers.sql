-- They come in no order, so that some which keep failing do not hold up the rest.
-- name: DueWork :many
SELECT id FROM due_work ORDER BY random() LIMIT 100;

-- name: SetExpiry :exec
UPDATE changes SET due_at = $2, expired_by = $3 WHERE id = $1;

-- What has been reverted by hand has nothing left to expire.
-- name: DropExpiries :exec
UPDATE changes SET due_at = NULL, expired_by = r.by FROM (SELECT unnest(@ids::text[]) AS id, unnest(@by::text[]) AS by) r WHERE changes.id = r.id AND due_at IS NOT NULL;

-- name: ScheduleChange :exec
UPDATE changes SET state = 'scheduled' WHERE id = $1;

-- name: LaterChangesNaming :many
SELECT c.* FROM changes c
WHERE c.target_id = @target_id AND c.seq > @seq AND (c.state IN ('queued', 'applying', 'verifying') OR c.outcome ? 'applied' OR c.outcome ? 'unverified')
    AND EXISTS (SELECT FROM change_terms w WHERE w.change_id = c.id AND w.term = ANY (@terms::text[]))
ORDER BY c.seq DESC LIMIT 1000;

-- name: AddTerms :exec
INSERT INTO change_terms (term, change_id) SELECT unnest(@terms::text[]), @change_id ON CONFLICT DO NOTHING;

-- name: ExpiringOfRollout :many
SELECT c.id FROM rollout_targets r JOIN changes c ON c.id = r.change_id WHERE r.rollout_id = $1 AND c.due_at IS NOT NULL AND c.finished_at IS NOT NULL;
