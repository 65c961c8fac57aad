"""ArcGIS File Geodatabases, through GDAL's programs."""
