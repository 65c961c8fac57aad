"""From a fetched body to a stored document."""
