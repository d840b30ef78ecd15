-- A withdrawn publication keeps its files, so that it can be restored.
ALTER TABLE publications ADD COLUMN withdrawn_at INTEGER;

-- One for each variant that has been published. It serves whichever of the variant's publications a person has chosen.
CREATE TABLE lasting_addresses (
    token      TEXT PRIMARY KEY,
    session_id INTEGER NOT NULL,
    name       TEXT NOT NULL COLLATE NOCASE,
    serves     TEXT NOT NULL,
    previous   TEXT,
    UNIQUE (session_id, name)
) STRICT;

INSERT OR IGNORE INTO lasting_addresses (token, session_id, name, serves)
SELECT lower(hex(randomblob(20))), p.session_id, v.name, p.token
FROM publications AS p JOIN variants AS v ON v.session_id = p.session_id AND v.id = p.subject ->> '$.variantId'
ORDER BY p.rowid DESC;
