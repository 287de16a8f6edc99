"""`python -m ctxaug_jax` is `ctxaug`."""

import sys

from ctxaug_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
