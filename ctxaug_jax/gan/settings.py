"""The GAN's shape and its training recipe. The defaults suit a CPU."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ctxaug_jax.loaders.classical import ClassicalSettings
from ctxaug_jax.settings import Seed, Share, settings


@settings
class GeneratorSettings:
    """The shape of the U-Net, and how it is told where objects go."""

    size: Literal[16, 32, 64, 128, 256, 512] = 64
    """The side of an image, in pixels."""
    width: Annotated[int, Field(ge=4)] = 32
    """Channels in the first layer. They double twice on the way down."""
    conditioning: Literal["soft", "mask", "none"] = "soft"
    """`soft` gives each object's class and extent, to the critic too; `mask` is the paper's."""
    max_objects: PositiveInt = 8
    """A layout has an image's largest objects, up to this many. The paper has 1."""


@settings
class CriticSettings:
    """The patch critic, and what keeps it in balance with the generator."""

    width: PositiveInt = 32
    """Channels in the first layer."""
    layers: PositiveInt = 3
    """How often the image is halved. With 3, there is a score for every 8 x 8 pixels."""
    gradient_penalty: NonNegativeFloat = 10.0
    """The weight of WGAN-GP's penalty."""
    one_sided: bool = True
    """Penalise only norms over 1. Held at 1, a critic that points the wrong way is slow to turn."""
    spectral_norm: bool = False
    """Divide each kernel by its largest singular value."""
    input_noise: NonNegativeFloat = 0.0
    """The deviation of noise on the critic's input, whose values run from -1 to 1."""


@settings
class PositionSettings:
    """The detector's part in step two."""

    start: Annotated[float, Field(ge=0, lt=1)] = 0.5
    """The share of the run that is step one, before the detector joins."""
    realest: Annotated[float, Field(gt=0, le=1)] = 0.25
    """The share of each batch that the detector sees: the images that the critic scores highest."""
    box_weight: NonNegativeFloat = 0.2
    """The weight of the CIoU loss."""
    confidence_weight: NonNegativeFloat = 0.2
    """The weight of the confidence loss."""
    class_weight: NonNegativeFloat = 0.2
    """The weight of the class loss."""
    no_object_weight: NonNegativeFloat = 0.5
    """Within the confidence loss, the weight of anchors that should find nothing."""
    error: Literal["log", "squared"] = "log"
    """How probabilities are compared. The paper's `squared` is flat where the detector is sure."""
    augment: bool = True
    """Shrink, move, mirror and add noise to what the detector sees, so that it is hard to fool."""


@settings
class GanSettings:
    """How to train a GAN."""

    steps: PositiveInt = 2000
    """The length of the run, over both steps of the method. The schedules stretch with it."""
    batch_size: PositiveInt = 16
    """Images an update, over all devices and hosts."""
    seed: Seed = 0
    """Decides the first weights, the order of the images and all noise."""
    learning_rate: PositiveFloat = 3e-4
    """The generator's rate, for Adam."""
    critic_rate: PositiveFloat = 2.5
    """The critic's rate, as a multiple of that."""
    decay_from: Share = 0.5
    """After this share of the run the rates fall in a line to zero. 1 keeps them constant."""
    critic_updates: PositiveInt = 1
    """Updates of the critic in a step, each on fresh images."""
    generator_updates: PositiveInt = 1
    """Updates of the generator in a step."""
    average_decay: Annotated[float, Field(ge=0, lt=1)] = 0.995
    """Images come from a running average of the generator's weights, which keeps this much."""
    generator: GeneratorSettings = GeneratorSettings()
    critic: CriticSettings = CriticSettings()
    position: PositionSettings = PositionSettings()
    classical: ClassicalSettings = ClassicalSettings(colour=0, zoom_out=1, min_crop=0.75)
    sheets: NonNegativeInt = 10
    """How many times in the course of the run to write a sample sheet and the curves."""
    workers: NonNegativeInt | None = None
    """Loader processes on each host. The default is 0 on a CPU, and up to 16 on an accelerator."""
    checkpoint_seconds: NonNegativeFloat = 45
    """The time between checkpoints."""

    def __post_init__(self) -> None:
        if self.generator.size >> self.critic.layers < 1:
            raise ValueError(f"{self.critic.layers} critic layers are too many for this size")
