import jax.numpy as jnp
import numpy as np

from ctxaug_jax.detector.anchors import decode_boxes, encode_boxes, make_anchors


def test_anchors_worked_out_on_paper():
    anchors = make_anchors([2, 1], [0.16, 0.25], [1.0, 4.0])
    assert anchors.shape == (15, 4)
    first_cell = [[0.17, 0.17, 0.33, 0.33], [0.09, 0.21, 0.41, 0.29], [0.15, 0.15, 0.35, 0.35]]
    np.testing.assert_allclose(anchors[:3], first_cell, atol=1e-6)
    np.testing.assert_allclose(anchors[3], [0.67, 0.17, 0.83, 0.33], atol=1e-6)
    np.testing.assert_allclose(anchors[-1], [0.25, 0.25, 0.75, 0.75], atol=1e-6)


def test_offsets_worked_out_on_paper_and_back():
    anchor, box = jnp.array([[0.2, 0.2, 0.4, 0.6]]), jnp.array([[0.2, 0.1, 0.6, 0.5]])
    offsets = encode_boxes(box, anchor)
    np.testing.assert_allclose(offsets, [[5, -2.5, 5 * np.log(2), 0]], atol=1e-5)
    np.testing.assert_allclose(decode_boxes(offsets, anchor), box, atol=1e-6)
