"""The GAN's shape and its training recipe. The defaults suit a CPU."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ctxaug_jax.core.settings import Seed, Share, settings
from ctxaug_jax.loaders.classical import ClassicalSettings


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
    """The critic, and what keeps it in balance with the generator."""

    backbone: str | None = "timm/resnet18.a1_in1k"
    """A frozen ImageNet ResNet whose features it sees. None gives a patch critic on pixels."""
    upsample: bool = True
    """Show the backbone images of twice the side, nearer to the size that it learned from."""
    loss: Literal["wgan-gp", "hinge"] = "wgan-gp"
    """The adversarial loss."""
    augment: bool = True
    """Change the colours of real and generated images and shift them, differentiably."""
    width: PositiveInt = 32
    """Channels in the first layer."""
    layers: PositiveInt = 3
    """How often the patch critic halves the image. With 3, it scores every 8 x 8 pixels."""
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

    start: Share = 0.5
    """The share of the run that is step one, before the detector joins. With 1 it never does."""
    strength: PositiveFloat | None = 0.3
    """Scale its gradient on the images to this share of the critic's. None leaves it unscaled."""
    realest: Annotated[float, Field(gt=0, le=1)] = 0.25
    """The share of each batch that the detector sees: those that the critic finds most real."""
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
class GanDetectorsSettings:
    """The detectors that are trained on the GAN's images first, by the recipe `detector_critic`."""

    steps: NonNegativeInt = 500
    """The length of each one's training. With 0 there are none."""
    backbone: str = "timm/resnet18.a1_in1k"
    """Of the position critic, which is trained unless one is given."""
    confirming_backbone: str = "timm/resnet50.a1_in1k"
    """Of the detector that `generate` confirms labels with. It never steers the generator."""


@settings
class GanSettings:
    """How to train a GAN."""

    classes: tuple[str, ...] = ()
    """Learn only these, and skip what shows an object of another class. Empty means all."""
    window: tuple[Annotated[float, Field(ge=1)], float] | None = (1.15, 1.9)
    """Learn from square windows around objects, from so many times an object's longer side to so
    many. None learns from whole images."""
    steps: PositiveInt = 3000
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
    """The decay of the EMA of the generator's weights, which images are drawn with."""
    truncation: Annotated[float, Field(gt=0, le=1)] | None = 0.5
    """Draw with the latents scaled by this, for truer objects and less variety. None is as 1."""
    generator: GeneratorSettings = GeneratorSettings()
    critic: CriticSettings = CriticSettings()
    position: PositionSettings = PositionSettings()
    detectors: GanDetectorsSettings = GanDetectorsSettings()
    classical: ClassicalSettings = ClassicalSettings(colour=0, zoom_out=1, min_crop=0.75)
    """Zoom-out and crops apply only to whole images."""
    sheets: NonNegativeInt = 10
    """How many times in the course of the run to write a sample sheet and the curves."""
    workers: NonNegativeInt | None = None
    """Loader processes on each host. The default is 0 on a CPU, and up to 16 on an accelerator."""
    checkpoint_seconds: NonNegativeFloat = 45
    """The time between checkpoints."""

    def __post_init__(self) -> None:
        if self.window and self.window[0] > self.window[1]:
            raise ValueError("window: the least is over the most")
        if self.generator.size >> self.critic.layers < 1:
            raise ValueError(f"{self.critic.layers} critic layers are too many for this size")
