"""Atomic and resumable output, on a disk or in a bucket."""
