"""File formats: synchronous, streaming, deterministic, and free of the rest of the project."""
