"""Every query and migration of TelemetryService."""
