"""Table exports: the rows of a module, as a package job."""
