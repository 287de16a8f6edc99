"""The boats, cars and planes of the procedural scenes."""

import colorsys
from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import UInt8

_OVERSAMPLING = 3


def _disc(x: int, y: int, radius: int | float) -> list[float]:
    angles = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    return np.stack([x + radius * np.cos(angles), y + radius * np.sin(angles)], 1).ravel().tolist()


# Each class's designs. A design is a list of polygons, back to front, as a paint and x, y, x, y...
# on a canvas 100 wide.
_WHEELS = [
    *(("dark", _disc(x, 36, 9.5)) for x in (23, 78)),
    *(("white", _disc(x, 36, 4)) for x in (23, 78)),
]
_DESIGNS: dict[str, list[list[tuple[str, Sequence[float]]]]] = {
    "boat": [
        [
            ("dark", [45, 0, 50, 0, 50, 66, 45, 66]),
            ("white", [50, 3, 72, 28, 88, 60, 50, 60]),
            ("shade", [45, 12, 45, 60, 14, 60]),
            ("main", [0, 63, 100, 62, 84, 82, 12, 82]),
            ("white", [2, 67, 96, 66, 94, 69, 4, 70]),
        ],
        [
            ("shade", [34, 0, 45, 0, 45, 14, 34, 14]),
            ("white", [20, 11, 62, 11, 72, 32, 20, 32]),
            *(("glass", _disc(x, 20, 4)) for x in (30, 43, 56)),
            ("main", [0, 31, 100, 27, 86, 50, 8, 50]),
            ("dark", [6, 45, 89, 45, 86, 50, 8, 50]),
        ],
    ],
    "car": [
        [
            ("main", [0, 20, 16, 16, 29, 0, 62, 0, 76, 15, 97, 20, 100, 36, 0, 36]),
            ("glass", [23, 16, 32, 4, 44, 4, 44, 16]),
            ("glass", [48, 16, 48, 4, 60, 4, 70, 16]),
            ("shade", [0, 30, 99, 30, 100, 36, 0, 36]),
            *_WHEELS,
        ],
        [
            ("main", [0, 0, 72, 0, 85, 16, 98, 20, 100, 36, 0, 36]),
            ("glass", [58, 16, 58, 4, 70, 4, 79, 16]),
            ("white", [6, 6, 50, 6, 50, 20, 6, 20]),
            ("shade", [0, 30, 99, 30, 100, 36, 0, 36]),
            *_WHEELS,
        ],
    ],
    "plane": [
        [
            ("shade", [60, 20, 42, 20, 33, 4, 41, 4]),
            ("main", [0, 0, 9, 0, 24, 20, 6, 22]),
            ("white", [3, 19, 84, 17, 95, 21, 100, 27, 92, 32, 26, 32]),
            ("main", [14, 25, 98, 25, 100, 27, 96, 29, 21, 29]),
            ("glass", [83, 19, 90, 20, 94, 23, 83, 23]),
            ("shade", [64, 27, 43, 27, 27, 50, 37, 50]),
        ],
        [
            ("shade", [0, 2, 11, 2, 22, 18, 3, 20]),
            ("glass", [50, 15, 57, 5, 72, 5, 80, 15]),
            ("main", [2, 17, 50, 13, 90, 14, 96, 21, 90, 29, 48, 30, 4, 23]),
            ("dark", [95, 5, 100, 5, 100, 37, 95, 37]),
            ("white", [74, 22, 52, 22, 42, 42, 56, 42]),
        ],
    ],
}


def draw_sprite(
    rng: np.random.Generator, name: str, width: int
) -> UInt8[np.ndarray, "rows columns 4"]:
    """Draw one object in a random design, colour and heading, with premultiplied alpha."""
    main = 255 * np.array(colorsys.hsv_to_rgb(rng.random(), *rng.uniform((0.6, 0.75), 0.95)))
    paints = {
        "main": main.tolist(),
        "shade": (0.7 * main).tolist(),
        "white": (246, 246, 240),
        "glass": (150, 205, 228),
        "dark": (32, 30, 34),
    }
    design = _DESIGNS[name][rng.integers(len(_DESIGNS[name]))]
    scale = np.array([1, rng.uniform(0.9, 1.15)]) * width * _OVERSAMPLING / 100
    polygons = [
        np.rint(np.reshape(points, (-1, 2)) * scale).astype(np.int32) for _, points in design
    ]
    height = int(np.concatenate(polygons)[:, 1].max()) // _OVERSAMPLING + 1
    canvas = np.zeros((height * _OVERSAMPLING, width * _OVERSAMPLING, 4), np.uint8)
    for (paint, _), polygon in zip(design, polygons, strict=True):
        cv2.fillPoly(canvas, [polygon], (*paints[paint], 255))
    sprite = cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA)
    return sprite[:, ::-1] if rng.random() < 0.5 else sprite
