"""Timing and profiling, and our side of each row of `benchmark.py`. Peers are in `baselines/`.

A side is a function of the input folder, which holds COCO's `annotations.json` and `images/`.
It prepares, then returns a note on how it works and a function that does one turn of the work and
says how many items that was. Peers run in their own environment and can't import the project.
"""
