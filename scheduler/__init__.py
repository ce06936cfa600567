"""Berth: a gang and queue scheduler for Kubernetes."""
