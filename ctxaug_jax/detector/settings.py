"""The detector's shape and its training recipe. The defaults suit a CPU."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ctxaug_jax.core.settings import Seed, Share, settings
from ctxaug_jax.loaders.classical import ClassicalSettings


@settings
class NetworkSettings:
    """All that the backbone feeds."""

    size: Annotated[int, Field(ge=32)] = 192
    """Images are stretched to a square of this many pixels."""
    resolution: Annotated[int, Field(ge=16)] | None = None
    """Bring images down to this side first, as for a detector that is to judge a GAN's."""
    neck: Literal["light", "resskip"] = "light"
    """`resskip` is BlitzNet, with a head for each map; `light` an FPN with one shared head."""
    width: PositiveInt = 128
    """Channels in the neck. A ResSkip block puts out four times as many."""
    first_stage: Annotated[int, Field(ge=1, le=4)] = 2
    """The backbone stage that gives the finest map: 2 has a stride of 8 pixels, 1 of 4."""
    scales: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] = (0.1, 0.2, 0.4, 0.7)
    """The anchors' side over the image's, for each map. Each map is half the one before."""
    aspects: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] = (1.0, 2.0, 0.5)
    """The anchors' width over their height. A cell has one of each, and a larger square."""

    @property
    def input_size(self) -> int:
        """The side of the images to give the network."""
        return self.resolution or self.size


@settings
class LossSettings:
    """Anchor matching and the class targets."""

    match_iou: Annotated[float, Field(gt=0, le=1)] = 0.4
    """An anchor is positive for an object from this IoU on. SSD has 0.5."""
    soft_targets: bool = True
    """IoU-aware soft labels: the target score follows the IoU, so that good boxes rank first."""


@settings
class DetectorSettings:
    """How to train a detector."""

    steps: PositiveInt = 900
    """The length of the run. The schedules stretch with it."""
    batch_size: PositiveInt = 16
    """Images a step, over all devices and hosts."""
    seed: Seed = 0
    """Decides the first weights, the order of the images and every augmentation."""
    backbone: str = "timm/resnet50.a1_in1k"
    """An ImageNet ResNet: its name on Hugging Face, or a .safetensors file."""
    frozen_stages: Annotated[int, Field(ge=0, le=4)] = 4
    """How many of the backbone's stages keep their weights. They cost only a forward pass."""
    bfloat16_backbone: bool = True
    """With all four stages frozen, run them in bfloat16 on a CPU that has it, in detection too."""
    train_batch_norm: bool = False
    """Let the backbone's other stages normalise by the batch, and not by ImageNet's statistics."""
    batch_norm_groups: PositiveInt = 1
    """Batch norm takes its statistics from each of so many parts of the batch. Give the number of
    devices for per-device batch norm, with which they seldom wait for each other."""
    optimizer: Literal["muon", "adam"] = "muon"
    """What trains the neck's inner kernels; all else has Adam. Muon needs far fewer steps."""
    learning_rate: PositiveFloat = 4e-3
    """The highest rate."""
    backbone_rate: PositiveFloat = 0.1
    """The backbone's learning rate, as a multiple of that."""
    rate_drops: tuple[Share, ...] = ()
    """Divide the rate by 10 at these shares of the run. With none: warm-up, then a cosine."""
    weight_decay: NonNegativeFloat = 0.05
    """AdamW's decay of the kernels."""
    paste_schedule: Annotated[tuple[Share, ...], Field(min_length=1)] = (0.5,) * 6 + (0.0,)
    """The chance of pasting on an image, in each of some equal phases of the run."""
    network: NetworkSettings = NetworkSettings()
    loss: LossSettings = LossSettings()
    classical: ClassicalSettings = ClassicalSettings()
    workers: NonNegativeInt | None = None
    """Loader processes on each host. The default is 0 on a CPU, and up to 16 on an accelerator."""
    checkpoint_seconds: NonNegativeFloat = 45
    """The time between checkpoints."""

    def __post_init__(self) -> None:
        if self.batch_size % self.batch_norm_groups:
            raise ValueError("batch_size must be a multiple of batch_norm_groups")
