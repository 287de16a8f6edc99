"""Choosing and drawing pastes."""
