"""What sources keep in Redis, and read from an operator's bucket."""
