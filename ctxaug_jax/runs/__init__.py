"""A training run's identity, folder, checkpoints and migrations."""
