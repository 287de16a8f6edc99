"""Images of more than 8 bits, with further bands, or in rarer encodings."""

import hashlib
import io

import cv2
import numpy as np
import pytest
import tifffile

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.images.files import EncodedImage, fingerprint
from ctxaug_jax.datasets.images.pixel_range import PixelRange, fit_range
from ctxaug_jax.datasets.load import load_dataset, load_images
from ctxaug_jax.datasets.write import save_dataset
from tests.datasets.builders import lay_out, picture, pixels, png


def tiff(array, **options):
    content = io.BytesIO()
    tifffile.imwrite(content, array, **options)
    return content.getvalue()


def colour_png(array):
    return cv2.imencode(".png", np.dstack([array] * 3))[1].tobytes()


def deep_data(root, encode=png, dtype=np.uint16, scale=1):
    """Training values run from 1000 to 2020, so that four make one level."""
    rows = {"train/a": [1000, 1400], "train/b": [1400, 2020], "val/c": [1400, 9000]}
    suffix = "tif" if encode is tiff else "png"
    files = {"classes.txt": "cell"}
    for name, row in rows.items():
        files[f"{name}.{suffix}"] = encode((np.array([row] * 3) * scale).astype(dtype))
        files[f"{name}.txt"] = ""
    return lay_out(root, files)


def levels(data):
    return [sample.image[0, :, 1].tolist() for sample in data]


@pytest.mark.parametrize(
    ("encode", "dtype", "scale"),
    [
        (png, np.uint16, 1),
        (colour_png, np.uint16, 1),
        (tiff, np.int16, 1),
        (tiff, np.int32, 1000),
        (tiff, np.float32, 1e-4),
    ],
)
def test_one_range_from_the_training_split_maps_every_split(tmp_path, encode, dtype, scale):
    root = deep_data(tmp_path, encode, dtype, scale)
    assert levels(load_dataset(root)) == [[0, 100], [100, 255], [100, 255]]
    assert levels(load_dataset(root, "val")) == [[100, 255]]


@pytest.mark.parametrize("format", ["coco", "voc", "yolo"])
def test_the_range_is_printed_and_stored_with_the_output(tmp_path, format, caplog):
    caplog.set_level("INFO", "ctxaug_jax")
    save_dataset(data := load_dataset(deep_data(tmp_path / "in")), tmp_path / "out", format)
    assert "1000 to 2020" in caplog.text
    again = load_dataset(tmp_path / "out")
    assert (again.pixel_range, levels(again)) == (PixelRange(1000, 2020), levels(data))


def test_a_file_sets_the_range_and_the_whole_range_keeps_the_hashes(tmp_path):
    fitted = load_dataset(deep_data(tmp_path)).records[0].file
    plain = hashlib.sha256(fitted.read_bytes()).hexdigest()[:32]
    lay_out(tmp_path, {"pixel_range.json": {"low": 0, "high": 65535}})
    assert levels(load_dataset(tmp_path))[0] == levels(load_images(tmp_path))[0] == [4, 5]
    assert fingerprint(load_dataset(tmp_path).records[0].file) == plain != fingerprint(fitted)
    lay_out(tmp_path, {"pixel_range.json": {"low": 5, "high": 5}})
    with pytest.raises(CtxaugError, match=r"pixel_range\.json must hold a rising range"):
        load_dataset(tmp_path)


def test_missing_values_and_hot_pixels_do_not_flatten_the_rest():
    values = np.r_[np.linspace(20, 30, 60_000), [-9999] * 500, np.nan, np.inf, 4000]
    fitted = fit_range([values])
    assert (fitted.low, fitted.high) == pytest.approx((20, 30), abs=0.01)
    assert fitted.apply(np.array([np.nan, -9999, 22, np.inf])).tolist() == [0, 0, 51, 255]


@pytest.mark.parametrize("planar", [False, True])
def test_a_fourth_band_leaves_the_colours_alone(planar):
    bands = np.dstack([pixels(), np.full((40, 60), 60, np.uint8)])
    layout = {"planarconfig": "separate"} if planar else {}
    bands = bands.transpose(2, 0, 1) if planar else bands
    content = tiff(bands, photometric="rgb", extrasamples=["unassalpha"], **layout)
    np.testing.assert_array_equal(EncodedImage(content, "a.tif").decode(), pixels())


@pytest.mark.parametrize(
    ("values", "photometric"),
    [(np.int8([[-5, 5]]), "minisblack"), (np.uint16([[900, 100]]), "miniswhite")],
)
def test_signed_and_inverted_tiffs_run_from_dark_to_light(values, photometric):
    image = EncodedImage(tiff(values, photometric=photometric), "a.tif").decode()
    assert image[0, :, 0].tolist() == [0, 255]


@pytest.mark.parametrize(
    ("values", "cause"),
    [(np.zeros((5, 8, 8), np.uint8), "5 pages"), (np.zeros((8, 8), complex), "samples that")],
)
def test_pages_and_complex_numbers_are_refused_by_name(values, cause):
    with pytest.raises(CtxaugError, match=rf"stack\.tif has {cause}"):
        EncodedImage(tiff(values), "stack.tif")


@pytest.mark.parametrize(("kind", "suffix"), [("AVIF", "avif"), ("JPEG2000", "jp2")])
def test_avif_and_jpeg_2000_are_read(tmp_path, kind, suffix):
    [sample] = load_images(lay_out(tmp_path, {f"a.{suffix}": picture(kind=kind)}))
    assert np.abs(sample.image.astype(int) - pixels()).mean() < 4
