"""The same work in PyTorch and in augmentation libraries, for speed and for accuracy."""
