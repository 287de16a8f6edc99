"""The pixels of a paste: resizing a cut-out and blending it into an image."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, UInt8

from ctxaug_jax.core.sample import Image
from ctxaug_jax.paste.plan import PixelBox
from ctxaug_jax.paste.settings import Blend

Rgba = UInt8[np.ndarray, "rows columns 4"]
Alpha = UInt8[np.ndarray, "rows columns"]

#: A pixel belongs to an object's mask from this alpha up.
OPAQUE = 128
#: How far a softened edge reaches beyond the cut-out, in pixels.
MARGIN = 2

_GAUSSIAN = cv2.getGaussianKernel(2 * MARGIN + 1, 2, cv2.CV_32F)


class PasteLayer(NamedTuple):
    """A cut-out at its final size and place, with its margin.

    Attributes:
        colour: The pixels.
        alpha: Their opacity.
        left: The first column in the image.
        top: The first row in the image.
        behind: Where nearer objects cover it, if any do.
    """

    colour: UInt8[np.ndarray, "rows columns 3"]
    alpha: Alpha
    left: int
    top: int
    behind: Bool[np.ndarray, "rows columns"] | None = None


def make_layer(cutout: Rgba, box: PixelBox, frame: tuple[int, int]) -> PasteLayer:
    """Resize a cut-out to a box inside an image of the size `frame`."""
    left, top, right, bottom = box
    pixels = cv2.resize(cutout, (right - left, bottom - top))
    above, below = min(top, MARGIN), min(frame[0] - bottom, MARGIN)
    before, after = min(left, MARGIN), min(frame[1] - right, MARGIN)
    colour, alpha = cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB), cv2.extractChannel(pixels, 3)
    return PasteLayer(
        cv2.copyMakeBorder(colour, above, below, before, after, cv2.BORDER_REPLICATE),
        cv2.copyMakeBorder(alpha, above, below, before, after, cv2.BORDER_CONSTANT, value=0),
        left - before,
        top - above,
    )


def clear_outside(layer: PasteLayer, box: Sequence[float]) -> None:
    """Erase what lies over a pixel outside a box: parts so thin that they missed the mask."""
    left, top = int(box[0]) - layer.left, int(box[1]) - layer.top
    right, bottom = int(box[2]) - layer.left, int(box[3]) - layer.top
    alpha = layer.alpha
    alpha[: max(top - 1, 0)] = alpha[bottom + 1 :] = 0
    alpha[:, : max(left - 1, 0)] = alpha[:, right + 1 :] = 0


def blend_into(image: Image, layer: PasteLayer, blend: Blend) -> None:
    """Draw a layer on the image, touching only its window."""
    rows, columns = layer.alpha.shape
    window = image[layer.top : layer.top + rows, layer.left : layer.left + columns]
    alpha = _soften(layer.alpha, blend)
    if layer.behind is not None:
        alpha = alpha * ~layer.behind
    colour = _poisson(window, layer) if blend == "poisson" else layer.colour
    weight = cv2.cvtColor(alpha, cv2.COLOR_GRAY2RGB)
    under = cv2.multiply(window, cv2.bitwise_not(weight), scale=1 / 255)
    cv2.add(cv2.multiply(colour, weight, scale=1 / 255), under, dst=window)


def motion_blur(image: Image, reach: tuple[int, int]) -> Image:
    """Average along a line from `-reach` to `reach`, which is centred so that no box moves."""
    x, y = reach
    if not x or not y:
        return cv2.blur(image, (2 * abs(x) + 1, 2 * abs(y) + 1))
    line = np.zeros((2 * abs(y) + 1, 2 * abs(x) + 1), np.float32)
    cv2.line(line, (abs(x) - x, abs(y) - y), (abs(x) + x, abs(y) + y), 1)
    line += line[::-1, ::-1]
    return cv2.filter2D(image, -1, line / line.sum())


def _soften(alpha: Alpha, blend: Blend) -> Alpha:
    if blend == "gaussian":
        soft = cv2.sepFilter2D(alpha, -1, _GAUSSIAN, _GAUSSIAN)
    elif blend == "linear":
        soft = cv2.blur(alpha, (3, 3))
    else:
        return alpha
    # Blurring would fade thin parts and fill narrow gaps. Each pixel stays on its own
    # side of OPAQUE, so the mask is still exactly where the object dominates.
    side = alpha & OPAQUE
    return np.minimum(np.maximum(soft, side), side | (OPAQUE - 1))


def _poisson(window: Image, layer: PasteLayer) -> Image:
    # OpenCV erodes the region by 3 pixels and needs it clear of the array's edge.
    pad = 6
    source, target = (
        cv2.copyMakeBorder(pixels, pad, pad, pad, pad, cv2.BORDER_REPLICATE)
        for pixels in (layer.colour, window)
    )
    mask = np.pad((layer.alpha >= OPAQUE) * np.uint8(255), pad)
    region = cv2.dilate(mask, np.ones((9, 9), np.uint8))
    x, y, width, height = cv2.boundingRect(region)
    centre = (x + width // 2, y + height // 2)
    return cv2.seamlessClone(source, target, region, centre, cv2.NORMAL_CLONE)[pad:-pad, pad:-pad]
