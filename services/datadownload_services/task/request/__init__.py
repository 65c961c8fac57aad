"""What was asked: orders, serials, sites and estimates."""
