"""The sample type, box and mask geometry, errors, limits and settings."""
