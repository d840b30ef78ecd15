-- What was sent to a run from outside, until the run takes it. A child's result is for the session, not for one turn.
CREATE TABLE inbox (
    id         INTEGER PRIMARY KEY,
    session_id INTEGER NOT NULL,
    turn       INTEGER,
    input      TEXT NOT NULL
) STRICT;
CREATE INDEX inbox_by_turn ON inbox (session_id, turn);

INSERT INTO inbox (session_id, turn, input) SELECT session_id, turn, '{"messages":' || messages || '}' FROM inputs;
DROP TABLE inputs;

INSERT INTO inbox (session_id, input)
SELECT parent_id, json_object('childResult', json_object('child', id, 'turn', turn))
FROM sessions JOIN turns ON session_id = id
WHERE parent_id IS NOT NULL AND turns.state = 'done'
      AND turn > coalesce((SELECT 0 + value FROM notes WHERE notes.session_id = sessions.id AND name = 'reported'), 0)
ORDER BY id, turn;
DELETE FROM notes WHERE name = 'reported';

-- Requests that joined a turn instead of starting one.
ALTER TABLE answers RENAME TO receipts;

-- Each call that has begun gets a state. A parked run waits in the last call that began.
UPDATE turns SET progress = json_set(progress, '$.calls', json((
    SELECT json_group_object(value, json(iif(
        wait IS NOT NULL AND value = coalesce(wait ->> '$.answer.callId', progress ->> '$.begun[#-1]'),
        json_object('waiting', json(wait)), '"started"')))
    FROM json_each(progress, '$.begun'))))
WHERE state <> 'done' AND json_valid(progress);
ALTER TABLE turns DROP COLUMN wait;

-- Tool results too long for the transcript, whole, by the message that shows their head and tail.
ALTER TABLE outputs RENAME TO outputs_by_call;
CREATE TABLE outputs (
    session_id INTEGER NOT NULL,
    seq        INTEGER NOT NULL,
    call_id    TEXT NOT NULL,
    text       TEXT NOT NULL,
    PRIMARY KEY (session_id, seq)
) STRICT;
INSERT OR IGNORE INTO outputs
SELECT session_id, (
    SELECT max(seq) FROM messages
    WHERE session_id = old.session_id AND role = 'tool' AND parts ->> '$[0].callId' = old.call_id
          AND instr(parts, 'Read on with read_tool_result')
), call_id, text FROM outputs_by_call AS old;
DROP TABLE outputs_by_call;
