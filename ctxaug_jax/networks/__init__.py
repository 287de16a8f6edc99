"""Layers, backbones and pretrained weights."""
