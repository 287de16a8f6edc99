"""What an experiment compares, on which data, and what its arms have in common."""

from dataclasses import field, fields
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, PositiveInt

from ctxaug_jax.core.recipes import find_recipe, load_settings, read_recipe
from ctxaug_jax.core.settings import Seed, Share, from_plain, settings, to_plain
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.digests import describe_data, describe_masks, digest_of
from ctxaug_jax.datasets.load import load_dataset
from ctxaug_jax.detector.settings import DetectorSettings
from ctxaug_jax.gan.settings import GanSettings
from ctxaug_jax.loaders.detection import GENERATED_SHARE
from ctxaug_jax.paste.settings import PasteSettings
from ctxaug_jax.workflows.generate import GenerateSettings
from ctxaug_jax.workflows.paste_sources import PasteSourceSettings, Placement
from ctxaug_jax.workflows.train_detector import TrainDetectorSettings
from ctxaug_jax.workflows.unlabelled import UnlabelledSettings


@settings
class Distractors:
    """Objects that are pasted at random with no label, so that a pasted edge says nothing."""

    data: str
    """A data set with masks. Its `paste.classes` must be of kinds that the detector isn't for."""
    split: str | None = None
    paste: PasteSettings = field(default_factory=PasteSettings)

    def __post_init__(self) -> None:
        if not self.paste.classes:
            raise ValueError("name the classes that serve as distractors, in paste.classes")

    def load(self) -> Dataset:
        return load_dataset(self.data, self.split)

    def digest(self) -> str:
        data = self.load().training_split()
        return digest_of(describe_data(data), describe_masks(data))


@settings
class Generated:
    """A GAN that each run trains on its own images, and how much of its output is mixed in."""

    critic: DetectorSettings | None = None
    """A detector to train on the whole images, and steer it with in place of its own."""
    gan: GanSettings = field(default_factory=GanSettings)
    generate: GenerateSettings = field(default_factory=GenerateSettings)
    count: PositiveInt = 1000
    share: Share = GENERATED_SHARE


@settings
class Arm(UnlabelledSettings, PasteSourceSettings):
    """One way to augment. It can't change the detector, its schedule or the order of the images."""

    paste_schedule: Annotated[tuple[Share, ...], Field(min_length=1)] | None = None
    """The chance of pasting, or of applying the control. The default is the recipe's."""
    negatives_only: bool = False
    """Paste only on images that have no object to find."""
    control: Literal["oversample", "remove_context", "enlarge"] | None = None
    """`oversample` swaps an image with no object for one with some. `remove_context` swaps one with
    objects for one without, and pastes on that. `enlarge` blends each object over itself."""
    distractors: Distractors | None = None
    generated: Generated | None = None

    def __post_init__(self) -> None:
        if self.context or self.placements:
            raise ValueError("each run learns from its own images, so an arm takes no stored model")
        if self.control in ("oversample", "enlarge") and self.placement != "none":
            raise ValueError(f"the control {self.control} needs `placement: none`")
        if self.placement == "none" and (self.control == "remove_context" or self.distractors):
            raise ValueError("remove_context and distractors need a placement that pastes")
        if self.control == "remove_context" and set(self.paste_schedule or ()) != {1}:
            raise ValueError("remove_context needs `paste_schedule: [1]`, or real objects are seen")


def usual_arms(unlabelled: Path | None = None) -> dict[str, Arm]:
    """Each placement and, if there are unlabelled photos, the default with those."""
    arms = {name: Arm(placement=name) for name in get_args(Placement)}
    return arms | ({"unlabelled": Arm(unlabelled=unlabelled)} if unlabelled else {})


@settings
class Experiment:
    """A detector is trained for every arm, seed, class and fraction of the data."""

    data: str | None = None
    """The training images: a folder, an annotation file, or tfds:NAME."""
    images: Path | None = None
    """The folder of the images, if they are not with the labels."""
    split: str | None = None
    """The split to learn from. The default is the one named for training."""
    test_data: str | None = None
    """The images to score on, if they are another data set."""
    test_split: str | None = None
    """The default is the validation split, or the test split, or else a quarter of the images."""
    metric: Literal["voc", "voc07"] = "voc"
    """All-point or 11-point average precision, at an IoU of 0.5."""
    detector: DetectorSettings = field(default_factory=DetectorSettings)
    arms: Annotated[dict[str, Arm], Field(min_length=2)] = field(default_factory=usual_arms)
    baselines: tuple[str, ...] = ()
    """The arms that the others are compared with. The default is the first."""
    seeds: Annotated[tuple[Seed, ...], Field(min_length=1)] = (0, 1, 2)
    classes: tuple[str, ...] | Literal["each"] = ()
    """Train a detector for each of these classes alone. Empty means one for all classes."""
    fractions: Annotated[tuple[Annotated[float, Field(gt=0, le=1)], ...], Field(min_length=1)] = (
        1.0,
    )
    """Shares of the training images. Each seed draws its own, and larger shares hold smaller."""

    def __post_init__(self) -> None:
        if unknown := [name for name in self.baselines if name not in self.arms]:
            raise ValueError(f"the baseline {unknown[0]!r} is not an arm")
        for name in ("seeds", "fractions", "classes", "baselines"):
            if isinstance(values := getattr(self, name), tuple) and len(set(values)) < len(values):
                raise ValueError(f"{name} has a value twice")


def load_experiment(path: str | Path) -> Experiment:
    """Read a YAML file, or a shipped one by name. Its `detector` may name another recipe."""
    path = find_recipe(path)
    return from_plain(Experiment, read_recipe(path, _spell_out), path)


def _spell_out(values: Any, path: Path) -> Any:
    if isinstance(values, dict):
        if isinstance(recipe := values.get("detector"), str):
            values["detector"] = to_plain(load_recipe(find_recipe(recipe, path.parent)))
        if isinstance(arms := values.get("arms"), dict):  # A name alone is an arm of defaults.
            values["arms"] = {name: {} if arm is None else arm for name, arm in arms.items()}
    return values


def load_recipe(path: Path) -> DetectorSettings:
    """What a recipe for `train-detector` says of the detector. How to paste is for the arms."""
    recipe = to_plain(load_settings(TrainDetectorSettings, path))
    return DetectorSettings(**{one.name: recipe[one.name] for one in fields(DetectorSettings)})
