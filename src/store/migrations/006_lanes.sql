-- Ready turns start by lane: -2 for people's, -1 for those that have begun and their children, else the key's id.
-- A turn that waits for a time is parked, and `resume` says whether its run is still open.
ALTER TABLE turns ADD COLUMN lane INTEGER NOT NULL DEFAULT 0;
UPDATE turns SET resume = 1 WHERE state = 'parked';
UPDATE turns SET state = 'parked' WHERE state = 'ready' AND attempt > 0 AND NOT resume;
UPDATE turns SET lane = CASE
    WHEN origin = 'person' THEN -2
    WHEN attempt > 0 THEN -1
    ELSE (SELECT iif(parent_id IS NULL, coalesce(key_id, 0), -1) FROM sessions WHERE id = session_id)
END WHERE state <> 'done';
DROP INDEX turns_by_due;
CREATE INDEX turns_by_due ON turns (state, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX turns_by_lane ON turns (lane, due_at) WHERE state = 'ready';

-- What a replay is compared with, and the question that it names again.
ALTER TABLE receipts ADD COLUMN digest TEXT;
ALTER TABLE receipts ADD COLUMN question TEXT;
