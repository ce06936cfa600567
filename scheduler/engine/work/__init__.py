"""The part of the state that is about what wants to start: gangs, the backlog and its order."""
