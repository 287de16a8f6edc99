"""How a context model is trained. Importing this needs no JAX."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from ctxaug_jax.core.settings import Seed, settings

#: The backbone that has no weights: colour statistics. It suits the demo's scenes, not photos.
PIXELS = "pixels"


@settings
class CropSettings:
    """The crop model. The defaults are the paper's."""

    size: Annotated[int, Field(ge=32)] = 300
    """Neighbourhoods are stretched to a square of this many pixels."""
    frozen_stages: Annotated[int, Field(ge=0, le=4)] = 0
    """How many of the backbone's stages keep their weights, which makes training cheaper."""


@settings
class ContextSettings:
    """How to learn where objects belong."""

    model: Literal["tiles", "crop"] = "tiles"
    """`tiles` runs the backbone once for an image; `crop`, the paper's, once for each box."""
    backbone: str = "timm/resnet50.tv_in1k"
    """An ImageNet ResNet: its name on Hugging Face, or a .safetensors file."""
    only_class: str | None = None
    """Learn this one class against the background, instead of all classes."""
    steps: PositiveInt | None = None
    """The most steps to train for. By default the paper's schedule for `crop`: 6000, or 2000 for
    one class. For `tiles` the default grows with the data."""
    batch_size: PositiveInt | None = None
    """Over all devices. By default 32 crops, or for `tiles` 64 images with four boxes each."""
    learning_rate: PositiveFloat | None = None
    """By default 1e-4 for `crop`, and 8e-3 for `tiles`."""
    held_out: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """The share of the training images that decides when to stop. 0 runs all the steps."""
    seed: Seed = 0
    """Decides the first weights, the held-out images and every example."""
    checkpoint_seconds: NonNegativeFloat = 45
    """The time between checkpoints."""
    crop: CropSettings = CropSettings()

    def __post_init__(self) -> None:
        if self.model == "crop" and self.backbone == PIXELS:
            raise ValueError(f"the crop model needs a ResNet as its backbone, not {PIXELS!r}")
