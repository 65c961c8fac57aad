-- Text from an upstream is bytea: it may hold NUL or broken Unicode, which text refuses.

-- The authority on a structured document. A row outlives the deletion of its body, so that neither
-- the fence nor the generation ever repeats.
CREATE TABLE data_download_content_state (
    document_id uuid PRIMARY KEY,
    kind text NOT NULL,
    unit bytea NOT NULL, -- datadownload.v1.Unit
    state text NOT NULL DEFAULT 'missing' CHECK (state IN ('missing', 'mutable', 'frozen', 'dynamic')),
    fence bigint NOT NULL,
    round_began_at timestamptz NOT NULL,
    round_id bigint NOT NULL DEFAULT 0, -- the fence of the last commit
    generation bigint NOT NULL DEFAULT 0,
    schema_version text,
    row_count integer NOT NULL DEFAULT 0,
    size bigint NOT NULL DEFAULT 0,
    sha256 text NOT NULL DEFAULT '',
    source_fetched_at timestamptz,
    updated_at timestamptz,
    mirrored boolean NOT NULL DEFAULT true, -- MongoDB has caught up with this generation
    audit_event bytea -- datadownload.v1.Event, on its way to MongoDB with the mirror
);
CREATE INDEX data_download_content_state_unmirrored
    ON data_download_content_state (document_id) WHERE NOT mirrored;

CREATE TABLE data_download_power_flow_meta (
    document_id uuid PRIMARY KEY,
    seq integer NOT NULL,
    index bigint
);

CREATE TABLE data_download_power_flow_point (
    document_id uuid,
    seq integer,
    device_time_local timestamp,
    device_time_utc timestamptz,
    power_fhp double precision,
    power_gen double precision,
    power_load double precision,
    power_sun double precision,
    power_uti double precision,
    soc double precision,
    kwh_total double precision,
    run_status bigint,
    device_time_raw bytea,
    PRIMARY KEY (document_id, seq)
);

CREATE TABLE data_download_mqtt_log_entry (
    document_id uuid,
    seq integer,
    device_time_local timestamp,
    device_time_utc timestamptz,
    event_time_utc timestamptz,
    device_time_raw bytea,
    event_time_raw bytea,
    cmd_type bytea,
    cmd_name bytea,
    gateway_id bytea,
    gateway_type bytea,
    gateway_status bytea,
    active_status bytea,
    log_data_raw bytea,
    log_data jsonb,
    PRIMARY KEY (document_id, seq)
);
CREATE INDEX data_download_mqtt_log_entry_time
    ON data_download_mqtt_log_entry (document_id, device_time_local, seq);

CREATE TABLE data_download_event_alarm_entry (
    document_id uuid,
    seq integer,
    device_time_local timestamp,
    device_time_utc timestamptz,
    event_time_utc timestamptz,
    start_time_local timestamp,
    start_time_utc timestamptz,
    end_time_local timestamp,
    end_time_utc timestamptz,
    device_time_raw bytea,
    event_time_raw bytea,
    start_time_raw bytea,
    end_time_raw bytea,
    id bytea,
    cmd_type bytea,
    cmd_name bytea,
    gateway_id bytea,
    gateway_type bytea,
    log_type bytea,
    alarm_code bytea,
    name bytea,
    log_data_raw bytea,
    log_data jsonb,
    PRIMARY KEY (document_id, seq)
);
CREATE INDEX data_download_event_alarm_entry_time
    ON data_download_event_alarm_entry (document_id, device_time_local, seq);
CREATE INDEX data_download_event_alarm_entry_code
    ON data_download_event_alarm_entry (document_id, log_type, alarm_code);

CREATE TABLE data_download_update_order (
    document_id uuid,
    seq integer NOT NULL,
    order_no bytea,
    status bytea,
    created_at_raw bytea,
    created_at_utc timestamptz,
    finished_at_raw bytea,
    finished_at_utc timestamptz,
    PRIMARY KEY (document_id, order_no)
);

-- UNIQUE rather than a primary key, here and below, since an upstream may leave a part null.
CREATE TABLE data_download_update_device_version (
    document_id uuid NOT NULL,
    seq integer NOT NULL,
    order_no bytea NOT NULL,
    scope bytea,
    device_sn bytea,
    name bytea,
    from_version bytea,
    to_version bytea,
    CONSTRAINT data_download_update_device_version_key
        UNIQUE (document_id, order_no, scope, device_sn, name)
);

CREATE TABLE data_download_ahub_update (
    document_id uuid,
    seq integer NOT NULL,
    order_no bytea,
    ahub_sn bytea,
    status bytea,
    created_at_raw bytea,
    created_at_utc timestamptz,
    finished_at_raw bytea,
    finished_at_utc timestamptz,
    PRIMARY KEY (document_id, order_no, ahub_sn)
);

CREATE TABLE data_download_ahub_update_detail (
    document_id uuid NOT NULL,
    seq integer NOT NULL,
    order_no bytea NOT NULL,
    ahub_sn bytea NOT NULL,
    file_order bigint,
    file_name bytea,
    version bytea,
    status bytea,
    CONSTRAINT data_download_ahub_update_detail_key
        UNIQUE (document_id, order_no, ahub_sn, file_order, file_name)
);
