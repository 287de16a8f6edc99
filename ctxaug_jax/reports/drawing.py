"""Boxes and heat maps, drawn on images."""

import colorsys
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import cv2
import numpy as np
import PIL.Image
from jaxtyping import Float, UInt8
from PIL import ImageDraw, ImageFont

from ctxaug_jax.core.sample import Image

Colour = tuple[int, int, int]

_GOLDEN = 0.618034


def class_colour(label: int) -> Colour:
    """A bright colour that is far in hue from those of neighbouring labels."""
    red, green, blue = colorsys.hsv_to_rgb((0.14 + label * _GOLDEN) % 1, 0.65, 1)
    return round(255 * red), round(255 * green), round(255 * blue)


def draw_boxes(
    image: Image,
    boxes: Float[np.ndarray, "n 4"],
    captions: Sequence[str],
    colours: Sequence[Colour] | None = None,
) -> Image:
    """A copy of the image with captioned boxes. Later boxes are drawn over earlier ones."""
    canvas = PIL.Image.fromarray(image).copy()
    pen = ImageDraw.Draw(canvas)
    thickness = max(round(max(canvas.size) / 320), 1)
    font = _font(8 + 2 * thickness + max(canvas.size) // 320)
    colours = colours or [class_colour(0)] * len(boxes)
    for box, caption, colour in zip(boxes.round().tolist(), captions, colours, strict=True):
        left, top, right, bottom = box
        corners = (left, top, max(right - 1, left), max(bottom - 1, top))
        pen.rectangle(corners, outline=colour, width=thickness)
        if text := " ".join(caption.split()):
            width, height = font.getlength(text) + 4, font.size + 4
            x, y = max(min(left, canvas.width - width), 0), max(top - height, 0)
            if top < height and bottom < 3 * height:  # no room above, and inside it would hide all
                y = bottom
            pen.rectangle((x, y, x + width, y + height), fill=colour)
            pen.text((x + 2, y + 1), text, fill=(0, 0, 0), font=font)
    return np.array(canvas)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    # Pillow's own font has only Latin letters.
    return ImageFont.truetype(str(files("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf"), size)


def shrink(
    image: UInt8[np.ndarray, "height width channels"], size: tuple[int, int]
) -> UInt8[np.ndarray, "rows columns channels"]:
    """The image at no more than `(height, width)`, in its own proportions."""
    scale = min(size[0] / image.shape[0], size[1] / image.shape[1], 1)
    height, width = (max(round(side * scale), 1) for side in image.shape[:2])
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)


def heat_map(
    image: Image, boxes: Float[np.ndarray, "n 4"], weights: Float[np.ndarray, " n"]
) -> Image:
    """The image in grey, glowing where fractional boxes gather. The hottest point is brightest."""
    height, width = image.shape[:2]

    def bells(low: np.ndarray, high: np.ndarray, length: int) -> Float[np.ndarray, "n length"]:
        offsets = (np.arange(length) + 0.5) / length - (low + high)[:, None] / 2
        return np.exp(-0.5 * (offsets / (0.02 + (high - low)[:, None] / 4)) ** 2)

    down, across = bells(boxes[:, 1], boxes[:, 3], height), bells(boxes[:, 0], boxes[:, 2], width)
    heat = (down.T * weights) @ across
    heat /= max(heat.max(), 1e-12)
    glow = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    grey = 0.8 * cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None]
    return (grey + (glow - grey) * 0.75 * np.sqrt(heat)[..., None]).astype(np.uint8)
