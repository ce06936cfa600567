"""What the scheduler has published, read back with the caller's own credentials."""
