-- Moves what was stored from receivers whose week number had rolled over, by the rule that parsing
-- follows. Parsing it again would not do, since events outlive their messages.

-- In hours, which no time zone stretches: 1,024 weeks are 172,032, and 30 days are 720.
CREATE FUNCTION pg_temp.moved(stated timestamptz, arrival timestamptz) RETURNS timestamptz
LANGUAGE sql AS $$
    SELECT CASE WHEN candidate >= arrival - interval '720 hours' THEN candidate ELSE stated END
    FROM (
        SELECT stated + interval '172032 hours'
            * floor((extract(epoch FROM arrival - stated) / 3600 + 12) / 172032)
    ) AS latest (candidate)
$$;

-- Of an RTCM type's count. Any other JSON stays as it is.
CREATE FUNCTION pg_temp.moved_count(entry jsonb, arrival timestamptz) RETURNS jsonb
LANGUAGE sql SET timezone = 'UTC' AS $$
    SELECT entry || jsonb_strip_nulls(jsonb_build_object(
        'last_seen_time', pg_temp.moved((entry ->> 'last_seen_time')::timestamptz, arrival)
    ))
$$;

-- For an archived message, the nearest time that is still known.
CREATE FUNCTION pg_temp.arrival(message bigint, device text) RETURNS timestamptz
LANGUAGE sql STABLE AS $$
    SELECT coalesce(
        (SELECT received_at FROM data_download_raw_message WHERE id = message),
        (SELECT stored_at FROM data_download_device_event_set WHERE message_id = message),
        (SELECT last_message_at FROM data_download_device WHERE id = device)
    )
$$;

-- By device and type, so that the index finds them and the other events are not read.
WITH far AS MATERIALIZED (
    SELECT message_id, position, pg_temp.arrival(message_id, state.device_id) AS arrival
    FROM data_download_device_state AS state,
        unnest('{nmea_gga,nmea_rmc,nmea_gsv,nmea_gsa,nmea_gst,rtcm_summary}'::text[]) AS wanted,
        (VALUES ('-infinity', now() - interval '10 years'), (now() + interval '10 years', 'infinity'))
            AS span (low, high),
        LATERAL (
            SELECT message_id, position FROM data_download_device_event
            WHERE device_id = state.device_id AND type = wanted AND time BETWEEN low AND high
            OFFSET 0
        ) AS found
)
UPDATE data_download_device_event AS event
SET time = pg_temp.moved(time, arrival),
    body = body || CASE type
        WHEN 'nmea_rmc' THEN jsonb_build_object('receiver_date', (time AT TIME ZONE 'UTC')::date)
        WHEN 'rtcm_summary' THEN jsonb_build_object('types', (
            SELECT jsonb_agg(pg_temp.moved_count(entry, arrival) ORDER BY place)
            FROM jsonb_array_elements(body -> 'types') WITH ORDINALITY AS listed (entry, place)
        ))
        ELSE '{}'
    END
FROM far
WHERE (event.message_id, event.position) = (far.message_id, far.position)
    AND pg_temp.moved(time, arrival) <> time;

-- A state is sections of parts, and a part is [Unix seconds, message, position, body].
WITH far AS MATERIALIZED (
    SELECT device_id, held
    FROM data_download_device_state, CAST(convert_from(parts, 'UTF8') AS jsonb) AS held
    WHERE jsonb_path_exists(
        held,
        'strict $.*.* ? (@[0] < $low || @[3].last_seen_time > $high)',
        jsonb_build_object(
            'low', extract(epoch FROM now() - interval '10 years'),
            'high', now() + interval '10 years'
        )
    )
)
UPDATE data_download_device_state AS state SET parts = convert_to(mended::text, 'UTF8')
FROM (
    SELECT device_id, jsonb_object_agg(name, section) AS mended FROM (
        SELECT device_id, name, bool_or(moved <> part) AS has_moved,
            jsonb_object_agg(key, moved) AS section
        FROM far,
            jsonb_each(held) AS sections (name, members),
            jsonb_each(members) AS listed (key, part),
            pg_temp.arrival((part ->> 1)::bigint, device_id) AS arrival,
            to_timestamp((part ->> 0)::float8) AS stated,
            jsonb_build_array(
                (part ->> 0)::numeric + extract(epoch FROM pg_temp.moved(stated, arrival) - stated),
                part -> 1, part -> 2, pg_temp.moved_count(part -> 3, arrival)
            ) AS moved
        GROUP BY device_id, name
    ) AS sections GROUP BY device_id HAVING bool_or(has_moved)
) AS states
WHERE state.device_id = states.device_id;

DROP FUNCTION pg_temp.moved, pg_temp.moved_count, pg_temp.arrival;
