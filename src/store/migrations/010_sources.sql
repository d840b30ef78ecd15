-- Where each field of a turn's value was seen: pages of a thousand, as deflated JSON.
CREATE TABLE sources (
    session_id    INTEGER NOT NULL,
    turn          INTEGER NOT NULL,
    page          INTEGER NOT NULL,
    first_pointer TEXT NOT NULL,
    unseen        INTEGER NOT NULL,
    packed        BLOB NOT NULL,
    PRIMARY KEY (session_id, turn, page)
) STRICT;
