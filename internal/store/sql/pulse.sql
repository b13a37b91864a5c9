-- name: Pulse :one
SELECT h.size, (SELECT coalesce(max(id), 0) FROM events)::bigint AS latest_event,
    (EXISTS (SELECT FROM unpositioned_events) OR h.tree_size < h.size)::boolean AS unpositioned,
    ((SELECT t.id FROM targets t WHERE t.due_at <= now() AND t.format <= @format::integer AND (t.writing OR NOT (t.paused OR c.paused))
      ORDER BY t.due_at LIMIT 1) IS NOT NULL)::boolean AS targets_due,
    EXISTS (SELECT FROM open_rollouts) AS rollouts_open,
    EXISTS (SELECT FROM changes WHERE state = 'awaiting_approval' AND expires_at <= now()) AS approvals_expired,
    EXISTS (SELECT FROM due_work) AS timers_due,
    EXISTS (SELECT FROM callbacks b WHERE b.due_at <= now() AND (SELECT finished_at FROM changes WHERE id = b.change_id) IS NOT NULL) AS callbacks_due,
    (SELECT coalesce(jsonb_object_agg(s.name, jsonb_build_object('lag', h.size - s.position, 'due', s.due_at <= now() AND s.position < h.size)), '{}')
     FROM subscribers s)::jsonb AS subscribers,
    ARRAY(SELECT id FROM changes WHERE id = ANY (@awaited::text[]) AND finished_at IS NOT NULL
          UNION ALL SELECT id FROM rollouts WHERE id = ANY (@awaited::text[]) AND finished_at IS NOT NULL)::text[] AS finished
-- Each has one row. Without the limit the planner expects millions, and spends a second compiling the statement each time.
FROM log_head h, controls c LIMIT 1;

-- name: Beat :exec
UPDATE heartbeat SET beat_at = now();
