"""Every query and index of GeoService."""
