import json
from pathlib import Path

import numpy as np
import pytest

from ctxaug_jax import PixelRange, load_dataset, load_detector
from ctxaug_jax.workflows.detect import detect
from tests.datasets.builders import lay_out, png

pytestmark = pytest.mark.usefixtures("quick_compiles")

RELEASED = Path(__file__).parents[1] / "released" / "0.1.0"


def test_deep_images_are_mapped_by_the_range_that_the_model_stores(tmp_path):
    detector = load_detector(RELEASED / "detector")
    assert detector.pixel_range is None
    detector.pixel_range = PixelRange(1000, 2020)
    detector.save(tmp_path / "model")
    # These values fill half of the range, so one that is fitted to them would differ.
    grey = load_dataset(RELEASED / "data")[0].image[..., 1] // 2
    results = []
    for name, image in (("shallow", grey), ("deep", 1000 + 4 * grey.astype(np.uint16))):
        folder = lay_out(tmp_path / name, {"a.png": png(image)})
        detect(tmp_path / "model", folder, tmp_path / f"{name}.json")
        results.append(json.loads((tmp_path / f"{name}.json").read_text()))
    assert results[0]
    assert results[0] == results[1]
