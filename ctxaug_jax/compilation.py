"""Where the command line keeps compiled programs."""

from pathlib import Path

import platformdirs


def default_cache() -> Path:
    return platformdirs.user_cache_path("ctxaug") / "compiled"
