"""Measuring the quality of models, masks and augmented data."""
