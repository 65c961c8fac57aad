CREATE TABLE data_download_device (
    id text COLLATE "C" PRIMARY KEY,
    first_message_at timestamptz NOT NULL,
    last_message_at timestamptz NOT NULL,
    simulated boolean NOT NULL
);

-- Never updated. One ingestor writes at a time, and `id` and `received_at` both rise strictly with
-- each message, so either gives the order of arrival.
CREATE TABLE data_download_raw_message (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    received_at timestamptz NOT NULL,
    size integer NOT NULL,
    qos smallint NOT NULL,
    retain boolean NOT NULL,
    device_id text COLLATE "C" NOT NULL,
    topic text NOT NULL,
    sha256 bytea NOT NULL,
    payload bytea NOT NULL
);
CREATE INDEX data_download_raw_message_device
    ON data_download_raw_message (device_id, received_at);

-- A row for each raw message, made and purged with it. It is apart so that a change of state does
-- not write the payload again.
CREATE TABLE data_download_raw_message_parse (
    message_id bigint PRIMARY KEY,
    -- When a worker may take it: at once, when a claim expires, or for a retry. Null once it has
    -- succeeded or failed for good, and only then is it archived.
    due_at timestamptz DEFAULT now(),
    attempts integer NOT NULL DEFAULT 0,
    state text NOT NULL DEFAULT 'pending'
        CHECK (state IN ('pending', 'processing', 'succeeded', 'failed')),
    claim text,
    error text
);
CREATE INDEX data_download_raw_message_parse_due
    ON data_download_raw_message_parse (message_id) WHERE due_at IS NOT NULL;

-- The manifest. Paths are relative to the archive folder.
CREATE TABLE data_download_archive_file (
    device_id text COLLATE "C",
    first_at timestamptz,
    last_at timestamptz NOT NULL,
    path text NOT NULL,
    size bigint NOT NULL,
    sha256 bytea NOT NULL,
    index_sha256 bytea NOT NULL, -- of the times and offsets beside it
    message_count bigint NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (device_id, first_at)
);
-- Also on a disk that is blind to case, no two rows name one file.
CREATE UNIQUE INDEX data_download_archive_file_path ON data_download_archive_file (lower(path));
