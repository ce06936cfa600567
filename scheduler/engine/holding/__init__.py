"""Room that is kept for pods that have yet to start: who gets it, and for how long."""
