"""What users see of a task: progress, coverage and the file tree."""
