"""Grain pipelines that feed training."""
