"""The part of the state that is about what is there, and what takes it."""
