"""ZIPs of tasks, with their merged tables and their report."""
