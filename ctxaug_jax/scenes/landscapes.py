"""Procedural landscapes with known rules: boats on water, cars on roads, planes in the sky.

The horizon and the order and depth of the ground's bands differ from scene to scene, so the place
of a box says little about what belongs in it. Its surroundings say everything.
"""

from enum import IntEnum
from functools import lru_cache

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from ctxaug_jax.core.bitmaps import Bitmap
from ctxaug_jax.core.boxes import intersection
from ctxaug_jax.core.sample import Image, Sample
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.images.files import encode
from ctxaug_jax.scenes.sprites import draw_sprite

HEIGHT, WIDTH = 240, 320
EMPTY_SHARE = 0.2


class Terrain(IntEnum):
    """What a pixel of a scene shows, objects aside."""

    SKY = 0
    GRASS = 1
    WATER = 2
    ROAD = 3


HOMES = {"boat": Terrain.WATER, "car": Terrain.ROAD, "plane": Terrain.SKY}
CLASSES = tuple(HOMES)

# Each terrain's colour at its far and its near edge.
_COLOURS = {
    Terrain.SKY: ((112, 170, 232), (212, 230, 244)),
    Terrain.GRASS: ((128, 172, 88), (78, 138, 62)),
    Terrain.WATER: ((52, 128, 172), (22, 82, 138)),
    Terrain.ROAD: ((104, 102, 106), (72, 70, 76)),
}

# A band is a terrain and its upper edge, as a row for each column.
Band = tuple[Terrain, Float[np.ndarray, " width"]]


def make_scenes(count: int, seed: int = 0) -> Dataset:
    """Draw scenes of 240 x 320 pixels, with masks. A fifth of them have no objects."""
    samples = (_draw_scene(seed, index) for index in range(count))
    return Dataset(records=[encode(one, f"{one.id}.jpg") for one in samples], classes=CLASSES)


def obeys_rules(scene_id: str, label: int, box: Float[np.ndarray, "4"]) -> bool:
    """Whether an object of `CLASSES[label]` belongs in a box, in pixels, of the scene with this id.

    Most of a boat's or a car's lowest rows must be on its terrain, and most of a plane in the sky.
    """
    return _share_at_home(_terrain_of(scene_id), label, box) > 0.5


@lru_cache(maxsize=8)
def _terrain_of(scene_id: str) -> UInt8[np.ndarray, "height width"]:
    _, seed, index = scene_id.split("_")
    return _terrain_map(_lay_out(np.random.default_rng([int(seed), int(index)])))


def _share_at_home(
    terrain: UInt8[np.ndarray, "height width"], label: int, box: Float[np.ndarray, "4"]
) -> float:
    home = HOMES[CLASSES[label]]
    left, top, right, bottom = (round(float(value)) for value in box)
    if home != Terrain.SKY:
        top = bottom - max((bottom - top) // 4, 1)
    return float(np.mean(terrain[top:bottom, left:right] == home))


def _lay_out(rng: np.random.Generator) -> list[Band]:
    x = np.linspace(-0.5, 0.5, WIDTH)
    horizon = rng.uniform(0.2, 0.58)
    count = 2 if horizon > 0.36 else 3
    grounds = rng.permutation([Terrain.GRASS, Terrain.WATER, Terrain.ROAD])[:count]
    depths = rng.uniform(1, 1.6, count)
    tops = horizon + (1 - horizon) * (np.cumsum(depths) - depths) / depths.sum()
    slope = rng.uniform(-0.05, 0.05)
    bands = [(Terrain.SKY, np.zeros(WIDTH))]
    for ground, top in zip(grounds, tops, strict=True):
        straight = Terrain.ROAD in (ground, bands[-1][0]) or len(bands) == 1
        wave = 0 if straight else 0.012 * np.sin(x * rng.uniform(6, 14) + rng.uniform(0, 6))
        bands.append((Terrain(int(ground)), HEIGHT * (top + slope * x + wave)))
    return bands


def _terrain_map(bands: list[Band]) -> UInt8[np.ndarray, "height width"]:
    terrain = np.zeros((HEIGHT, WIDTH), np.uint8)
    for kind, edge in bands:
        terrain[np.arange(HEIGHT)[:, None] >= edge] = kind
    return terrain


def _noise(rng: np.random.Generator, rows: int, columns: int) -> Float[np.ndarray, "height width"]:
    coarse = rng.standard_normal((rows, columns), np.float32)
    return cv2.resize(coarse, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)


def _texture(
    rng: np.random.Generator, kind: Terrain, depth: Float[np.ndarray, "height width"]
) -> Float[np.ndarray, "height width"]:
    """How far toward white each pixel is: clouds, tufts, ripples or road markings."""
    if kind == Terrain.SKY:
        return np.clip(0.5 * _noise(rng, 7, 5) + 0.12 * _noise(rng, 26, 22) - 0.15, 0, 0.85)
    if kind == Terrain.GRASS:
        return 0.025 * _noise(rng, 14, 9) + 0.03 * _noise(rng, 100, 200)
    if kind == Terrain.WATER:
        return np.clip(0.1 * _noise(rng, 130, 22), 0, 1) ** 1.5 * 3
    dashes = (np.arange(WIDTH) + rng.integers(48)) % 48 < 26
    lines = np.clip(1.6 - 50 * np.abs(depth - 0.5), 0, 1) * dashes
    kerb = np.clip(1.4 - 70 * np.abs(depth - 0.06), 0, 1)
    return 0.012 * _noise(rng, 120, 160) + 0.75 * lines + 0.5 * kerb


def _paint(rng: np.random.Generator, bands: list[Band]) -> Image:
    rows = np.arange(HEIGHT, dtype=np.float32)[:, None]
    lower_edges = [edge for _, edge in bands[1:]] + [bands[-1][1] - bands[-1][1].mean() + HEIGHT]
    planes = np.zeros((3, HEIGHT, WIDTH), np.float32)
    for (kind, upper), lower in zip(bands, lower_edges, strict=True):
        below = rows - upper.astype(np.float32)
        depth = np.clip(below / (lower - upper).astype(np.float32), 0, 1)
        tint = rng.uniform(-12, 12) + rng.uniform(-5, 5, 3)
        far, near = (_COLOURS[kind] + tint).astype(np.float32)[..., None, None]
        colour = far + (near - far) * depth
        colour += (255 - colour) * _texture(rng, kind, depth)
        planes += (colour - planes) * np.clip(below + 1, 0, 1)
    daylight = rng.uniform(0.82, 1.05) * rng.uniform(0.97, 1.03, (3, 1, 1))
    return cv2.merge(list(np.clip(planes * daylight.astype(np.float32), 0, 255).astype(np.uint8)))


def _draw_scene(seed: int, index: int) -> Sample:
    rng = np.random.default_rng([seed, index])
    bands = _lay_out(rng)
    terrain, image = _terrain_map(bands), _paint(rng, bands)
    possible = [label for label, name in enumerate(CLASSES) if HOMES[name] in dict(bands)]
    wanted = 0 if rng.random() < EMPTY_SHARE else rng.integers(1, 4)
    masks: list[Bitmap] = []
    labels = []
    for label in rng.choice(possible, wanted).tolist():
        sprite = draw_sprite(rng, CLASSES[label], int(rng.integers(44, 84)))
        size = np.array(sprite.shape[1::-1])
        taken = np.array([mask.box for mask in masks], np.float32).reshape(-1, 4)
        for corner in rng.integers(6, (WIDTH - 6, HEIGHT - 6) - size, (40, 2)):
            box = np.concatenate([corner, corner + size]).astype(np.float32)
            if (
                _share_at_home(terrain, label, box) == 1
                and not intersection(box[None], taken).any()
            ):
                masks.append(_add_sprite(image, sprite, *corner.tolist()))
                labels.append(label)
                break
    return Sample(
        id=f"scene_{seed}_{index:05}",
        image=image,
        boxes=np.array([mask.box for mask in masks]),
        labels=np.array(labels),
        masks=tuple(masks),
    )


def _add_sprite(
    image: Image, sprite: UInt8[np.ndarray, "rows columns 4"], left: int, top: int
) -> Bitmap:
    window = image[top : top + sprite.shape[0], left : left + sprite.shape[1]]
    alpha = sprite[..., 3:] / 255
    window[:] = np.minimum(sprite[..., :3] + window * (1 - alpha), 255)
    return Bitmap.from_window(alpha[..., 0] > 0.5, left, top, (HEIGHT, WIDTH))
