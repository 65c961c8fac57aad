"""Simulated GNSS terminals. What one sends is made up, and depends on nothing but the time."""
