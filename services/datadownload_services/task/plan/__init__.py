"""From sites and days to items, and the other work on a task as a whole."""
