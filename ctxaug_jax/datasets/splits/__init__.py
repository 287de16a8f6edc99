"""Splits, and keeping held-out images out of training."""
