"""Geodatabase extracts, as package jobs."""
