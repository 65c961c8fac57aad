"""Bytes to events, and events to a state. Nothing here touches a store or a clock."""
