"""Every query and index of PackageService."""
