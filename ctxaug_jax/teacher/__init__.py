"""The teacher: a detector on frozen DINOv2 features, which labels unlabelled photos."""
