"""The annotation formats. To add one, start from `raw.py` and `base_writer.py`."""
