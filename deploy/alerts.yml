# Prometheus alerting rules for telemetry. List this file under `rule_files`.

groups:
  - name: datadownload-telemetry
    rules:
      - alert: DataDownloadIngestorDisconnected
        expr: max(datadownload_broker_connected) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No ingestor is subscribed, so messages queue at the broker.
          description: The ingestor's log says whether the broker or PostgreSQL is away.

      - alert: DataDownloadIngestFailing
        expr: sum(increase(datadownload_ingest_failures_total[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Messages cannot be inserted into PostgreSQL.
          description: They stay with the broker for as long as it has room.

      - alert: DataDownloadParseBacklogGrowing
        expr: >-
          max(datadownload_parse_backlog) > 1000
          and max(datadownload_parse_backlog) > max(datadownload_parse_backlog offset 5m)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Messages arrive faster than they are parsed.
          description: Nothing is lost, but the live view lags. Add parse workers.

      - alert: DataDownloadNoParser
        expr: >-
          sum(rate(datadownload_ingested_messages_total[5m])) > 0
          unless sum(rate(datadownload_parse_attempts_total[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Messages arrive, but no worker parses any.

      - alert: DataDownloadParseFailureRateHigh
        expr: >-
          sum(rate(datadownload_parse_attempts_total{result="failed"}[10m]))
          / sum(rate(datadownload_parse_attempts_total[10m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than one attempt to parse in twenty fails.
          description: "`datadownload device messages ID --state failed` shows why."

      - alert: DataDownloadArchiveFailing
        expr: sum(increase(datadownload_archive_runs_total{ending="failed"}[1d])) > 0
        labels: {severity: warning}
        annotations:
          summary: The archive job has failed within the last day.
          description: The days that it could not write stay in PostgreSQL.

      - alert: DataDownloadArchiveDiskFilling
        expr: >-
          min(datadownload_archive_disk_bytes{space="free"})
          / max(datadownload_archive_disk_bytes{space="total"} > 0) < 0.1
          or min(predict_linear(datadownload_archive_disk_bytes{space="free"}[3d], 14 * 86400)) < 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The archive's disk is nine tenths full, or will be full within two weeks.
          description: Archive files are never deleted automatically.
