"""A GAN and a detector that compile and run in seconds."""

import numpy as np

import ctxaug_jax as ca

CLASSES = ("boat", "car", "plane")


def tiny_settings(conditioning="soft", backbone=None, **changes):
    """With a backbone, the default critic. Without one, the patch critic, which compiles sooner."""
    shape = ca.GeneratorSettings(size=16, width=4, conditioning=conditioning)
    critic = ca.CriticSettings(backbone=backbone, width=4, layers=1, augment=bool(backbone))
    recipe = {"steps": 6, "batch_size": 4, "critic": critic, "window": None}
    recipe["detectors"] = ca.GanDetectorsSettings(steps=0)
    return ca.GanSettings(generator=shape, **recipe | changes)


def tiny_detector(backbone, classes=CLASSES):
    shape = ca.NetworkSettings(size=32, resolution=16, width=4, first_stage=3, scales=(0.4,))
    settings = ca.TrainDetectorSettings(backbone=backbone, network=shape)
    network, state = ca.init_detector(len(classes), settings)
    return ca.Detector(network, state.variables, classes, range(1, len(classes) + 1))


def layout_of(*images):
    """A batch from each image's rows of `(left, top, right, bottom, label)`."""
    rows = np.zeros((len(images), max(map(len, images)) + 1, 5), np.float32)
    for slots, objects in zip(rows, images, strict=True):
        slots[: len(objects)] = np.reshape(objects, (-1, 5))
    return ca.Layout(rows[..., :4], rows[..., 4].astype(np.int32), rows[..., 2] > 0)
