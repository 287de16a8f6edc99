from .allocator import reuse_freed_memory as reuse_freed_memory
from .bitmaps import Bitmap as Bitmap
from .errors import CtxaugError as CtxaugError
from .sample import Sample as Sample
from .settings import load_settings as load_settings
