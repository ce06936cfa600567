"""The running scheduler: watches feed the state, a loop runs cycles, and writers apply the plans."""
