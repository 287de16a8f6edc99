"""Models of where objects belong."""
