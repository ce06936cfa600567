"""What things are: plain typed data, shared by every other layer."""
