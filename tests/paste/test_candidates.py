import numpy as np
import pytest

from ctxaug_jax.core.boxes import centres, sizes
from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.paste.candidates import ShapeHistogram


def test_scale_and_aspect_stay_paired():
    # Small objects are wide and large ones tall; swapped or independent axes would mix them.
    boxes = np.array([[0, 0, 0.2, 0.05]] * 3 + [[0, 0, 0.3, 0.9]], np.float32)
    drawn = sizes(ShapeHistogram.fit(boxes).sample(np.random.default_rng(0), 4000))
    wide = np.isclose(drawn, [0.2, 0.05], rtol=0.12).all(1)
    tall = np.isclose(drawn, [0.3, 0.9], rtol=0.12).all(1)
    assert (wide | tall).all()
    assert wide.mean() == pytest.approx(0.75, abs=0.03)


def test_one_shape_is_repeated_all_over_the_image():
    histogram = ShapeHistogram.fit(np.array([[0.1, 0.1, 0.3, 0.5], [0.5, 0.5, 0.5, 0.9]]))
    drawn = histogram.sample(np.random.default_rng(0), 4000)
    np.testing.assert_allclose(sizes(drawn), np.tile([0.2, 0.4], (4000, 1)), atol=1e-4)
    np.testing.assert_allclose(centres(drawn).mean(0), 0.5, atol=0.01)
    assert 0 <= drawn.min() < 0.01
    assert 0.99 < drawn.max() <= 1


def test_no_objects_is_an_error():
    with pytest.raises(CtxaugError, match="no objects"):
        ShapeHistogram.fit(np.zeros((0, 4), np.float32))
