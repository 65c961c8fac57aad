-- No foreign keys: events outlive their messages, and parsers take no lock that the ingestor needs.
CREATE TABLE data_download_device_event (
    message_id bigint,
    time timestamptz NOT NULL,
    position integer,
    device_id text COLLATE "C" NOT NULL,
    type text COLLATE "C" NOT NULL,
    talker text NOT NULL,
    body jsonb NOT NULL,
    PRIMARY KEY (message_id, position)
);
-- With the type, so that asking for one that a device never sends reads nothing.
CREATE INDEX data_download_device_event_time
    ON data_download_device_event (device_id, type, time, message_id, position);

-- A row for each message that has had events. Parsers commit in any order of ids, but `sequence` is
-- given out under the lock on the device's state, so within a device it rises with each commit.
CREATE TABLE data_download_device_event_set (
    message_id bigint PRIMARY KEY,
    sequence bigint NOT NULL,
    -- Retention counts from here, since an event's own time is whatever the device said.
    stored_at timestamptz NOT NULL,
    device_id text COLLATE "C" NOT NULL,
    UNIQUE (device_id, sequence)
);
CREATE INDEX data_download_device_event_set_age ON data_download_device_event_set (stored_at);

CREATE TABLE data_download_device_state (
    device_id text COLLATE "C" PRIMARY KEY,
    last_sequence bigint NOT NULL,
    -- JSON that only the product reads. It is written again with each message, so it is neither
    -- parsed nor, at its usual size, compressed.
    parts bytea NOT NULL DEFAULT '{}'
) WITH (fillfactor = 50, toast_tuple_target = 8160);

-- Tells a claim that a restart of PostgreSQL cut off from one whose worker died.
ALTER TABLE data_download_raw_message_parse ADD claimed_at timestamptz;
CREATE INDEX data_download_raw_message_parse_failed
    ON data_download_raw_message_parse (message_id) WHERE state = 'failed';
