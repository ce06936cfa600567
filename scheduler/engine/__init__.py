"""What to do: state in, Plan out. No I/O and no clock, so every caller gets the same answers."""
