-- A row is now one revision of a day. The first revision's row has the unit's own id, and holds
-- what is the day's as a whole: the fence, and the numbers of the current and the last revision.
ALTER TABLE data_download_content_state
    ADD revision integer NOT NULL DEFAULT 1,
    ADD current_revision integer NOT NULL DEFAULT 1,
    ADD last_revision integer NOT NULL DEFAULT 1,
    ADD superseded boolean NOT NULL DEFAULT false,
    ADD standing bytea, -- datadownload.v1.Standing
    ADD version bigint NOT NULL DEFAULT 0, -- rises with every change, also of the standing alone
    -- These two follow from the unit, which SQL cannot read, so the service fills them in.
    ADD series uuid,
    ADD day date;
CREATE INDEX data_download_content_state_series ON data_download_content_state (series, day);
