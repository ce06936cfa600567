"""The search for pods that must go, which preemption and reservation share."""
