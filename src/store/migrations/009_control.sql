-- Tool calls that wait for a person's decision, and what was decided. `step` is the message that holds the call.
CREATE TABLE approvals (
    session_id INTEGER NOT NULL,
    step       INTEGER NOT NULL,
    call_id    TEXT NOT NULL,
    root_id    INTEGER NOT NULL,
    public_id  TEXT NOT NULL,
    decision   TEXT,
    request    TEXT NOT NULL,
    PRIMARY KEY (session_id, step, call_id)
) STRICT;
CREATE INDEX approvals_by_root ON approvals (root_id, decision IS NULL);

-- Links made before this was a choice showed the workspace.
ALTER TABLE links ADD COLUMN files INTEGER NOT NULL DEFAULT 1;
-- What the guests of a join link may spend in all.
ALTER TABLE links ADD COLUMN max_turns INTEGER NOT NULL DEFAULT 20;
ALTER TABLE links ADD COLUMN max_cost_usd REAL NOT NULL DEFAULT 2;

DROP INDEX sessions_by_user;
CREATE INDEX sessions_by_user ON sessions (user_id COLLATE NOCASE) WHERE user_id IS NOT NULL;

-- Text beyond ASCII is indexed again: in one normal form, and by pairs of letters where a script has no spaces.
-- So is text with an address, without its password and tokens.
INSERT INTO unindexed (id, text) SELECT rowid, text FROM search
WHERE length(text) < length(CAST(text AS BLOB)) OR text GLOB '*://*[=@]*';
DELETE FROM search WHERE rowid IN (SELECT id FROM unindexed);
