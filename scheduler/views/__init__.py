"""What the scheduler has published, read back with the caller's own credentials. Each struct is a JSON output."""
