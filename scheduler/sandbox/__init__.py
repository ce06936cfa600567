"""A real control plane on loopback with simulated nodes, for the demo, tests and benchmarks."""
