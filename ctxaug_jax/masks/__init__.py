"""Masks estimated from boxes."""
