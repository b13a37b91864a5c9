-- +goose Up

-- During a rolling upgrade, replicas of two releases share the database, and the older
-- would misread what the newer stores. So unfinished work carries the format of the
-- newest replica that has touched it, and only a replica of at least that format may go on with it.
ALTER TABLE targets ADD format integer NOT NULL DEFAULT 1;
ALTER TABLE changes ADD format integer NOT NULL DEFAULT 1;
ALTER TABLE rollouts ADD format integer NOT NULL DEFAULT 1;

-- A replica declares its format in each transaction. One of format 1 declares nothing.
CREATE FUNCTION replica_format() RETURNS integer LANGUAGE sql
    AS $$ SELECT coalesce(nullif(current_setting('amend.format', true), ''), '1')::integer $$;

-- +goose StatementBegin
CREATE FUNCTION refuse_older_replica() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_ARGV[0] = 'skip' THEN
        RETURN NULL;
    END IF;
    -- Every release answers this class of error with 503, so the caller tries again.
    RAISE EXCEPTION 'this work is left to a replica of format %', OLD.format USING ERRCODE = 'serialization_failure';
END
$$;
-- +goose StatementEnd

-- A claim passes the target over, and still gets the others.
CREATE TRIGGER newer_claim BEFORE UPDATE OF epoch ON targets
    FOR EACH ROW WHEN (NEW.leased AND OLD.format > replica_format()) EXECUTE FUNCTION refuse_older_replica('skip');
-- A worker that had its lease already cannot record an intent, and so cannot write.
CREATE TRIGGER newer_work BEFORE UPDATE OF progress ON targets
    FOR EACH ROW WHEN (OLD.format > replica_format()) EXECUTE FUNCTION refuse_older_replica();
-- A change that has a place in the queue is covered by its target.
CREATE TRIGGER newer_work BEFORE UPDATE OF state, approval ON changes
    FOR EACH ROW WHEN (OLD.seq = 0 AND OLD.finished_at IS NULL AND OLD.format > replica_format()) EXECUTE FUNCTION refuse_older_replica();
CREATE TRIGGER newer_work BEFORE UPDATE ON rollouts
    FOR EACH ROW WHEN (OLD.format > replica_format()) EXECUTE FUNCTION refuse_older_replica();
