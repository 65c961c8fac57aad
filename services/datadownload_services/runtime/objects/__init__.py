"""Bytes at rest and on their way: S3, spools, checksums."""
