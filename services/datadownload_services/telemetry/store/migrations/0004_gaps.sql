-- The packet id is null at QoS 0. `redelivered` is MQTT's DUP flag.
ALTER TABLE data_download_raw_message
    ADD COLUMN packet_id integer,
    ADD COLUMN redelivered boolean NOT NULL DEFAULT false;

-- One row from the first subscription on, which the active ingestor keeps fresh.
CREATE TABLE data_download_subscription (
    one boolean PRIMARY KEY DEFAULT true CHECK (one),
    -- When the broker was last heard from, by the clock that times arrivals.
    heard_at timestamptz NOT NULL,
    -- When the row was last written, by the database's clock.
    written_at timestamptz NOT NULL,
    -- Why the subscription ended, if the ingestor could still say so.
    cause text,
    -- Messages up to this id came in earlier sessions with the broker.
    session_after bigint NOT NULL
);
INSERT INTO data_download_subscription (heard_at, written_at, cause, session_after)
SELECT max(last_message_at), now(), 'stopped', 0 FROM data_download_device HAVING count(*) > 0;

-- Periods without a subscription that are over. They never overlap, and rise with `id`.
CREATE TABLE data_download_ingest_gap (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    start_at timestamptz NOT NULL,
    end_at timestamptz NOT NULL,
    cause text NOT NULL,
    session_lost boolean NOT NULL
);
CREATE INDEX data_download_ingest_gap_end ON data_download_ingest_gap (end_at);
