"""Fitting the teacher: a head without each fold, on features that are computed once."""

from collections.abc import Iterator
from functools import partial
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ctxaug_jax.core.boxes import area, extent, mirror
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.detector.loss import detection_loss
from ctxaug_jax.detector.settings import DetectorSettings
from ctxaug_jax.detector.training import make_detector_optimizer
from ctxaug_jax.evaluation.detections import Detections
from ctxaug_jax.loaders.batches import ExampleIndex
from ctxaug_jax.loaders.classical import ClassicalSettings
from ctxaug_jax.loaders.detection import DetectionBatch, DetectionExamples
from ctxaug_jax.runtime.parallel import thread_map
from ctxaug_jax.runtime.progress import track
from ctxaug_jax.teacher.calibration import calibrate
from ctxaug_jax.teacher.features import extract_features, in_batches, load_backbone_weights
from ctxaug_jax.teacher.folds import make_folds
from ctxaug_jax.teacher.model import Teacher, detect_in_features
from ctxaug_jax.teacher.network import TeacherHead, embed_boxes
from ctxaug_jax.teacher.settings import TeacherSettings
from ctxaug_jax.training.loop import train
from ctxaug_jax.training.mesh import gather, host_share, make_mesh
from ctxaug_jax.training.step import Aux, Variables, create_state, make_step

_PLAIN = ClassicalSettings(colour=0, zoom_out=1, min_crop=1, flip=False)
_AUGMENTED = ClassicalSettings(colour=0.5, zoom_out=1.6, min_crop=0.45)
_MAX_VIEWS_OF_AN_IMAGE, _BATCH_SIZE = 12, 8

#: A `DetectionBatch` of every view, with features in the place of its images.
Views = Any


def fit_teacher(data: Dataset, options: TeacherSettings) -> Teacher:
    """Train the heads on `data`, and calibrate their scores on the folds that each has not seen."""
    data, folds = make_folds(data, options.folds, 2 * options.views, options.seed)
    views = _make_views(data, options)
    view_folds, plain = np.resize(folds, len(views.images)), views.images[: len(data)]
    head = TeacherHead(len(data.classes), _anchor_scales(data))
    steps = options.steps or round(np.clip(60 * len(data) ** 0.5, 400, 2000))
    recipe = DetectorSettings(steps=steps, learning_rate=0.02, weight_decay=1.0)
    optimizer = make_detector_optimizer(recipe)
    step = make_step(partial(teacher_loss, head), optimizer)
    init = jax.jit(lambda key, features: create_state(head.init(key, features), optimizer))

    mean = plain.mean(axis=(0, 1, 2), dtype=np.float32)
    sums = _embedding_sums(views, view_folds, mean, len(data.classes))
    heads, truths = [], []
    detections: list[Detections] = []
    for fold in range(options.folds):
        seed = (options.seed * options.folds + fold) % 2**32
        batches = partial(_batches, views, view_folds != fold, seed)
        description = f"Training the teacher, fold {fold + 1} of {options.folds}"
        state = init(jax.random.key(seed), plain[:1])
        state = train(step, state, batches, steps=steps, seed=seed, description=description)
        heads.append(jax.device_get(state.params))
        held_out = list(compress(data.records, folds == fold))
        weights = _weights(heads[-1:], sums.sum(0) - sums[fold], mean)
        detections += detect_in_features(head, weights, in_batches(plain[folds == fold]), held_out)
        truths += held_out
    calibration = calibrate(truths, detections, len(data.classes))
    return Teacher(options, head, _weights(heads, sums.sum(0), mean), calibration)


def _make_views(data: Dataset, options: TeacherSettings) -> Views:
    """Each image as it is, and then round after round of augmented ones."""
    rounds = int(np.clip(round(options.views / len(data)), 1, _MAX_VIEWS_OF_AN_IMAGE))
    plain, augmented = (DetectionExamples(data, options.size, one) for one in (_PLAIN, _AUGMENTED))
    targets, count = [], rounds * len(data)

    def example(place: int) -> DetectionBatch:
        make = plain if place < len(data) else augmented
        return make(ExampleIndex(place % len(data), 0, place, options.seed))

    def images() -> Iterator[np.ndarray]:
        for image, *target in track(thread_map(example, range(count)), "Teacher's features", count):
            targets.append(target)
            yield image

    backbone, mesh = load_backbone_weights(options.backbone), make_mesh()
    parts = [gather(extract_features(backbone, one), mesh)[:n] for one, n in in_batches(images())]
    return DetectionBatch._make([np.concatenate(parts), *map(np.stack, zip(*targets, strict=True))])


def _anchor_scales(data: Dataset) -> tuple[float, ...]:
    """The finest anchors are as large as the smaller objects."""
    areas = [area(one.boxes[~one.crowd] / extent(one.size)) for one in data.records]
    small = np.clip(np.quantile(np.concatenate(areas), 0.3) ** 0.5, 0.05, 0.2)
    return tuple(np.geomspace(small, 0.8, 3).round(2).tolist())


def _batches(
    views: Views, usable: Bool[np.ndarray, " views"], seed: int, start: int
) -> Iterator[Views]:
    rng, devices = np.random.default_rng(seed), jax.device_count()
    while True:
        rows = host_share(rng.choice(np.flatnonzero(usable), -(-_BATCH_SIZE // devices) * devices))
        yield views._make(column[rows] for column in views)


def teacher_loss(
    head: TeacherHead, variables: Variables, batch: Views, key: Array
) -> tuple[Array, Aux]:
    flip_key, dropout_key = jax.random.split(key)
    # The mirrored features of an image are close to the features of its mirror image.
    flip = jax.random.bernoulli(flip_key, shape=(len(batch.images), 1, 1))
    features = jnp.where(flip[..., None], batch.images[:, :, ::-1], batch.images)
    batch = batch._replace(boxes=jnp.where(flip, mirror(batch.boxes), batch.boxes))
    pred: Any = head.apply(variables, features, train=True, rngs={"dropout": dropout_key})
    value, parts = detection_loss(pred, batch)
    return value, Aux(parts)


def _embedding_sums(
    views: Views, folds: Int[np.ndarray, " views"], mean: Float[np.ndarray, " width"], classes: int
) -> Float[np.ndarray, "folds classes width"]:
    sums, embed = np.zeros((folds.max() + 1, classes, len(mean)), np.float32), jax.jit(embed_boxes)
    for fold, features, boxes, labels, valid, _ in zip(folds, *views, strict=True):
        np.add.at(sums[fold], labels[valid], np.asarray(embed(features, boxes, mean))[valid])
    return sums


def _weights(heads: list[Any], prototypes: np.ndarray, mean: np.ndarray) -> dict[str, Any]:
    params = jax.tree.map(lambda *leaves: np.stack(leaves), *heads)
    return {"params": params, "prototypes": prototypes, "mean": mean}
