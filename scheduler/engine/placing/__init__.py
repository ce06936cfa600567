"""Finding nodes for an application, or the reason why there are none."""
