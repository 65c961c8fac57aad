"""Every query and index of AccountService."""
