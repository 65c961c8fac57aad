"""Provisions and supervises the whole system on one machine."""
