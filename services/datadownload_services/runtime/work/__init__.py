"""How work is queued, claimed, shared out and handed back."""
