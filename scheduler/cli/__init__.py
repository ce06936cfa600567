"""One file per command. Each imports its heavy dependencies when it runs, so the others start quickly."""
