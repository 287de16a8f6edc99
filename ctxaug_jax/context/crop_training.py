"""Training the crop model, with the paper's examples and schedules."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Array, Bool

from ctxaug_jax.context.crops import (
    CropModel,
    CropNetwork,
    blur_reach,
    canvas_side,
    cut_context,
    neighbourhood,
)
from ctxaug_jax.context.examples import GROUP
from ctxaug_jax.context.loss import cross_entropy
from ctxaug_jax.context.model import ContextDescription
from ctxaug_jax.context.settings import ContextSettings
from ctxaug_jax.context.train_val_split import TrainValSplit, make_early_stopping
from ctxaug_jax.core import boxes as geometry
from ctxaug_jax.loaders.batches import ExampleIndex, default_workers, load_batches
from ctxaug_jax.loaders.classical import ClassicalSettings, choose_view, render_view
from ctxaug_jax.networks.pretrained import load_backbone
from ctxaug_jax.networks.resnet import first_stages
from ctxaug_jax.runs.folder import Run
from ctxaug_jax.training.loop import train
from ctxaug_jax.training.mesh import check_batch_size
from ctxaug_jax.training.step import Aux, Variables, create_state, make_step

_BATCH_SIZE, _LEARNING_RATE, _L2 = 32, 1e-4, 5e-5
# Steps at the full rate, then at a tenth of it.
_ALL_CLASSES, _ONE_CLASS = (4000, 2000), (1500, 500)
_HELD_OUT_BATCHES = 24
_COLOUR_AND_FLIP = ClassicalSettings(zoom_out=1, min_crop=1)
_AS_IT_IS = ClassicalSettings(zoom_out=1, min_crop=1, colour=0, flip=False)


class CropBatch(NamedTuple):
    """One box an image. The crops are cut on the device, by the code that cuts them for scoring.

    Attributes:
        canvas: (batch, side, side, 3) uint8, the whole images.
        box: (batch, 4), fractional.
        reach: (batch, 4), from `blur_reach`.
        draws: (batch, 4), which pick the `neighbourhood`.
        label: (batch,).
    """

    canvas: Any
    box: Any
    reach: Any
    draws: Any
    label: Any


@dataclass(frozen=True, eq=False)
class _CropExamples:
    split: TrainValSplit
    among: Bool[np.ndarray, " records"]
    side: int
    classical: ClassicalSettings

    def __call__(self, draw: ExampleIndex) -> CropBatch:
        rng = draw.rng("context")
        (index,), (boxes,), (labels,) = self.split.examples.draw(rng, 1, self.among)
        record, slot = self.split.records[index], draw.position % GROUP
        view = choose_view(np.zeros((0, 4)), self.classical, rng)
        pixels = boxes * geometry.extent(record.size)
        canvas, boxes = render_view(record.file.decode(), pixels, view, self.side)
        reach, draws = blur_reach(record.size, self.side), rng.random(4, np.float32)
        return CropBatch(canvas, boxes[slot], reach, draws, labels[slot])


def crop_loss(
    network: CropNetwork, size: int, train: bool
) -> Callable[[Variables, CropBatch, Array | None], tuple[Array, Aux]]:
    def loss(variables: Variables, batch: CropBatch, key: Array | None) -> tuple[Array, Aux]:
        windows = jax.vmap(neighbourhood)(batch.box, batch.draws)
        cut = jax.vmap(partial(cut_context, size=size))
        crops = cut(batch.canvas, batch.box + batch.reach, windows)
        outputs: Any = network.apply(variables, crops, train, mutable="batch_stats")
        logits, updates = outputs
        return cross_entropy(logits, batch.label), Aux({}, updates)

    return loss


def crop_schedule(settings: ContextSettings, classes: int) -> tuple[int, Callable[[Any], Any]]:
    """The number of steps and the rate at each: the paper's, stretched to `settings.steps`."""
    fast, slow = _ONE_CLASS if classes == 1 else _ALL_CLASSES
    steps = settings.steps or fast + slow
    drop = {round(steps * fast / (fast + slow)): 0.1}
    return steps, optax.piecewise_constant_schedule(settings.learning_rate or _LEARNING_RATE, drop)


def fit_crops(split: TrainValSplit, settings: ContextSettings, run: Run | None) -> CropModel:
    size, batch_size = settings.crop.size, settings.batch_size or _BATCH_SIZE
    check_batch_size(batch_size, jax.device_count())
    architecture, backbone = load_backbone(settings.backbone)
    description = ContextDescription(
        classes=split.classes, settings=settings, architecture=architecture
    )
    network = CropNetwork.of(description)
    steps, rate = crop_schedule(settings, len(split.classes))
    optimizer = optax.chain(optax.add_decayed_weights(_L2), optax.adam(rate))

    @jax.jit
    def init_head(key: Array) -> Any:
        return network.init(key, jax.numpy.zeros((1, size, size, 3)))["params"]["head"]

    variables = {name: {"backbone": tree} for name, tree in backbone.items()}
    variables["params"]["head"] = init_head(jax.random.key(settings.seed))
    frozen = [f"backbone/{part}" for part in first_stages(settings.crop.frozen_stages)]
    load = partial(
        load_batches,
        count=len(split.records),
        batch_size=batch_size,
        seed=settings.seed,
        host=jax.process_index(),
        hosts=jax.process_count(),
    )
    stopping = None
    if split.examples.counts[split.in_val].any():
        held_out = _CropExamples(split, split.in_val, canvas_side(size), _AS_IT_IS)
        fixed = list(load(held_out, steps=min(steps, _HELD_OUT_BATCHES)))
        measure = crop_loss(network, size, train=False)
        stopping = make_early_stopping(
            lambda weights, batch: measure(weights, batch, None)[0], fixed, steps
        )
    examples = _CropExamples(split, split.in_train, canvas_side(size), _COLOUR_AND_FLIP)
    state = train(
        make_step(crop_loss(network, size, train=True), optimizer),
        create_state(variables, optimizer, frozen),
        lambda start: load(examples, steps=steps, start=start, workers=default_workers()),
        steps=steps,
        seed=settings.seed,
        run=run,
        early_stopping=stopping,
        checkpoint_seconds=settings.checkpoint_seconds,
        description="Learning context",
    )
    return CropModel(description, jax.device_get(state.variables))
