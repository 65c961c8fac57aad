"""Every query, index and migration of DocumentService."""
