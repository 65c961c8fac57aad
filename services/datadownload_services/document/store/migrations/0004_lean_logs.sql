-- The jsonb copy said only whether the text is JSON, and every query of a document's rows goes by
-- the primary key. Rows that are stored already keep their space until their table is rewritten.
ALTER TABLE data_download_mqtt_log_entry DROP log_data;
ALTER TABLE data_download_event_alarm_entry DROP log_data;
DROP INDEX data_download_mqtt_log_entry_time;
DROP INDEX data_download_event_alarm_entry_time;
DROP INDEX data_download_event_alarm_entry_code;
