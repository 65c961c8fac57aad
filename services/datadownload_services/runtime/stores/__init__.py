"""MongoDB, PostgreSQL and Redis."""
