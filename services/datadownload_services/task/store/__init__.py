"""Every query and index of TaskService."""
