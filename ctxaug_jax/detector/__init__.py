"""The single-shot detector."""
