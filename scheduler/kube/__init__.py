"""Kubernetes objects to the model and back, and the client that carries them."""
