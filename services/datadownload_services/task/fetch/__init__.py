"""A worker's turn with a batch of items."""
