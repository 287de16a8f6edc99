from .allocator import reuse_freed_memory as reuse_freed_memory
from .bitmaps import Bitmap as Bitmap
from .datasets.dataset import Dataset as Dataset
from .datasets.load import load_dataset as load_dataset
from .datasets.load import load_images as load_images
from .errors import CtxaugError as CtxaugError
from .sample import Sample as Sample
from .settings import load_settings as load_settings
