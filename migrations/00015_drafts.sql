-- +goose Up

-- What someone has typed into the console and not yet applied.
CREATE TABLE drafts (
    actor_id text NOT NULL,
    id       text COLLATE "C" NOT NULL,
    -- The page that shows it again, or empty.
    place    text NOT NULL,
    -- Encrypted. It is empty once the draft is closed, and result then says where to go instead.
    content  text NOT NULL,
    result   text NOT NULL DEFAULT '',
    saved_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (actor_id, id)
);
