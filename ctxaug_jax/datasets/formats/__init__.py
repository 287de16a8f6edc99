"""The annotation formats. To add one, see `raw.py`, `base_writer.py` and `load._READERS`."""
