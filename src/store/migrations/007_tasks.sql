-- AUTOINCREMENT: runs and batches outlive their task, and a new one of the same name must not inherit them.
CREATE TABLE tasks (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    name       TEXT NOT NULL UNIQUE COLLATE NOCASE,
    version_id INTEGER NOT NULL,
    -- Who pays for its firings.
    key_id     INTEGER,
    plan       TEXT NOT NULL,
    paused     INTEGER NOT NULL,
    due_at     INTEGER,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL
) STRICT;
CREATE INDEX tasks_by_due ON tasks (due_at) WHERE due_at IS NOT NULL;

-- Never changed, and kept while a task or a batch has it. One that was given in place has no task.
CREATE TABLE task_versions (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    task_id    INTEGER,
    name       TEXT,
    number     INTEGER NOT NULL,
    -- The first version that asked for the same work. A new schedule or list of inputs leaves it as it is.
    work_id    INTEGER,
    announces  INTEGER NOT NULL,
    assignment TEXT NOT NULL,
    warnings   TEXT NOT NULL,
    profile    TEXT NOT NULL,
    secrets    TEXT NOT NULL,
    files      BLOB NOT NULL
) STRICT;

-- `lane` is the position of the first input of the same site.
CREATE TABLE task_inputs (
    task_id  INTEGER NOT NULL,
    position INTEGER NOT NULL,
    lane     INTEGER NOT NULL,
    site     TEXT,
    input    TEXT NOT NULL,
    files    BLOB NOT NULL,
    PRIMARY KEY (task_id, position)
) STRICT;

-- `profile` and `secrets` hold its callback alone.
CREATE TABLE batches (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    public_id       TEXT NOT NULL UNIQUE,
    idempotency_key TEXT UNIQUE,
    task_id         INTEGER,
    version_id      INTEGER NOT NULL,
    key_id          INTEGER,
    -- Since when it has had an input to start and a place for it.
    waiting_since   INTEGER,
    completed_at    INTEGER,
    status          TEXT NOT NULL,
    ledger          TEXT NOT NULL,
    announces       INTEGER NOT NULL,
    profile         TEXT NOT NULL,
    secrets         TEXT NOT NULL
) STRICT;
CREATE INDEX batches_by_task ON batches (task_id);
CREATE INDEX batches_by_version ON batches (version_id);
CREATE INDEX batches_running ON batches (task_id) WHERE completed_at IS NULL;
CREATE INDEX batches_waiting ON batches (waiting_since) WHERE waiting_since IS NOT NULL;

-- `run` is the key of its newest session. The row outlives that session, so that the counts stay true.
CREATE TABLE batch_inputs (
    batch_id INTEGER NOT NULL,
    position INTEGER NOT NULL,
    lane     INTEGER NOT NULL,
    site     TEXT,
    state    TEXT NOT NULL DEFAULT 'pending',
    changed  INTEGER NOT NULL DEFAULT 0,
    run      INTEGER,
    input    TEXT NOT NULL,
    files    BLOB NOT NULL,
    PRIMARY KEY (batch_id, position)
) STRICT;
CREATE INDEX batch_inputs_pending ON batch_inputs (batch_id, lane, position) WHERE state = 'pending';
CREATE INDEX batch_inputs_running ON batch_inputs (site, batch_id) WHERE state = 'running';

-- A session whose first turn runs a task.
CREATE TABLE task_runs (
    session_id    INTEGER PRIMARY KEY,
    task_id       INTEGER,
    version       INTEGER NOT NULL,
    key           TEXT NOT NULL,
    -- A digest of the work and the input. Nothing is reused across two of them.
    basis         TEXT NOT NULL,
    batch_id      INTEGER,
    position      INTEGER,
    -- These are set once it has a value.
    produced_by   TEXT,
    missed_target INTEGER,
    compared_with TEXT,
    changes       TEXT NOT NULL DEFAULT '[]'
) STRICT;
CREATE INDEX task_runs_by_key ON task_runs (task_id, key) WHERE task_id IS NOT NULL;
CREATE INDEX task_runs_ready ON task_runs (task_id, key, version) WHERE task_id IS NOT NULL AND produced_by IS NOT NULL;
CREATE INDEX task_runs_by_batch ON task_runs (batch_id) WHERE batch_id IS NOT NULL;

CREATE TABLE recipes (
    task_id INTEGER NOT NULL,
    key     TEXT NOT NULL,
    recipe  TEXT NOT NULL,
    PRIMARY KEY (task_id, key)
) STRICT;

-- A batch's delivery has session 0, and the batch's public id as its run.
ALTER TABLE deliveries ADD COLUMN batch_id INTEGER;
CREATE INDEX deliveries_by_batch ON deliveries (batch_id) WHERE batch_id IS NOT NULL;
