"""What the engine would do with some manifests: files and cluster -> inventory -> State -> cycles -> report."""
