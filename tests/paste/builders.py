"""Small flat-coloured images, whose pixels say which object is visible where."""

import numpy as np
import PIL.Image

from ctxaug_jax.core.bitmaps import Bitmap
from ctxaug_jax.core.sample import Sample
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.images.files import encode
from ctxaug_jax.scenes.landscapes import CLASSES, obeys_rules

FRAME = (200, 200)
GREY = 100


def rectangle(left, top, right, bottom, frame=FRAME):
    pixels = np.zeros(frame, bool)
    pixels[top:bottom, left:right] = True
    return pixels


def disc(x, y, radius, frame=FRAME):
    rows, columns = np.indices(frame)
    return (columns + 0.5 - x) ** 2 + (rows + 0.5 - y) ** 2 <= radius**2


def sample_of(*shapes, id="image", frame=FRAME, **fields):
    """Object n is drawn with a red of n + 1 and no green or blue, over those before it."""
    image = np.full((*frame, 3), GREY, np.uint8)
    for number, pixels in enumerate(shapes, 1):
        image[pixels] = (number, 0, 0)
    masks = tuple(Bitmap.from_array(pixels) for pixels in shapes)
    fields = {"boxes": [mask.box for mask in masks], "labels": [0] * len(shapes), **fields}
    masks = tuple(fields.pop("masks", masks))
    arrays = {name: np.array(values) for name, values in fields.items()}
    return Sample(id=id, image=image, masks=masks, **arrays)


def dataset_of(*samples, classes=("thing",), **fields):
    records = [encode(sample, f"{sample.id}.png") for sample in samples]
    return Dataset(records=records, classes=classes, **fields)


def save_cutout(path, pixels, colour=(0, 0, 255)):
    """A PNG whose clear pixels are black, as editors save them."""
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(pixels[..., None] * np.array([*colour, 255], np.uint8)).save(path)


class Oracle:
    """A context model that knows the scenes' rules, and is far less sure of some classes."""

    def __init__(self, scenes, classes=CLASSES):
        self.classes = classes
        self.calls = []
        self._ids = {sample.image.tobytes(): sample.id for sample in scenes}

    def score(self, image, boxes):
        self.calls.append(len(boxes))
        scene, sureness = self._ids[image.tobytes()], {"boat": 0.15, "car": 0.3, "plane": 0.6}
        scores = np.array(
            [
                [sureness[name] * obeys_rules(scene, CLASSES.index(name), box) for box in boxes]
                for name in self.classes
            ]
        ).T * (1 - boxes[:, :1] % 1 / 10)
        return np.hstack([scores, 1 - scores.sum(1, keepdims=True)])


def long_tail(common, rare):
    """Images of one disc each: first those of the common class, then those of the rare one."""
    labels = [0] * common + [1] * rare
    samples = [
        sample_of(disc(40 + 4 * n, 150, 20), id=f"{n:02}", labels=[label])
        for n, label in enumerate(labels)
    ]
    return dataset_of(*samples, classes=("common", "rare"))
