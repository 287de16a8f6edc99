"""Better object detectors from few labelled images.

Names load on first use, so reading data and pasting never import JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
