CREATE TABLE meter (serial text PRIMARY KEY, time_zone text NOT NULL);
CREATE TABLE reading (
    serial text REFERENCES meter,
    taken_at timestamptz,
    kwh numeric(12, 3),
    tariff text,
    PRIMARY KEY (serial, taken_at)
);

INSERT INTO meter VALUES ('M-1', 'Europe/Rome'), ('M-2', 'Australia/Sydney');
INSERT INTO reading
SELECT serial, timestamptz '2026-01-01 00:00Z' + hour * interval '1 hour', hour * 0.25,
    CASE WHEN hour % 24 < 6 THEN 'night' ELSE 'day' END
FROM meter, generate_series(0, 365 * 24) AS hour;
