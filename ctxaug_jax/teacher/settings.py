"""How the teacher is trained, and which of its detections become pseudo-labels."""

from typing import Annotated

from pydantic import Field, PositiveInt

from ctxaug_jax.core.settings import Seed, Share, settings


@settings
class TeacherSettings:
    """The model that labels unlabelled photos. It learns from the training split alone."""

    backbone: str = "facebook/dinov2-small"
    """A DINOv2: its name on Hugging Face, or a .safetensors file."""
    size: Annotated[int, Field(ge=56, multiple_of=14)] = 224
    """Images are stretched to a square of this side. Raise it for small objects."""
    views: PositiveInt = 800
    """About how many augmented training images have their features kept in memory."""
    folds: Annotated[int, Field(ge=2)] = 4
    """A head is trained without each fold. Together they label, and the folds tell how well."""
    steps: PositiveInt | None = None
    """The length of each head's training. The default follows the number of images."""
    min_score: Annotated[float, Field(ge=0.25, le=1)] = 0.5
    """A box becomes a label if it is this likely to be right. A weak class may go lower."""
    min_precision: Share = 0.4
    """A class gets no pseudo-labels if fewer than this share are estimated to be right."""
    seed: Seed = 0
    """Decides the folds, the views and the first weights."""
