import io

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.images.files import EncodedImage, ImageFile, encode_pixels, fingerprint
from tests.datasets.builders import picture, pixels, png


def as_pillow_shows(content):
    image = PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(content)))
    return np.array(image.convert("RGB"), int)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_every_orientation_is_turned_upright(kind, orientation):
    content = picture(kind=kind, orientation=orientation)
    image, expected = EncodedImage(content, "a"), as_pillow_shows(content)
    assert image.size == expected.shape[:2]
    assert np.abs(image.decode() - expected).max() <= 2
    assert orientation == 1 or image.portable_bytes() is None


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("JPEG", "L"), ("JPEG", "CMYK"), ("PNG", "P"), ("PNG", "RGBA"), ("PNG", "LA"), ("BMP", "1")],
)
def test_other_modes_decode_to_rgb_and_are_not_copied(kind, mode):
    content = picture(kind=kind, mode=mode)
    image = EncodedImage(content, "a")
    assert np.abs(image.decode() - as_pillow_shows(content)).max() <= 3
    assert image.portable_bytes() is None


def test_sixteen_bits_are_scaled():
    image = EncodedImage(png(np.array([[0, 0x8080, 0xFFFF]], np.uint16)), "a.png")
    assert image.decode()[0].tolist() == [[0] * 3, [128] * 3, [255] * 3]


@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"comment": "x"}, {"icc_profile": bytes(99_999)}]
)
def test_the_size_is_found_behind_any_segments(options):
    content = picture(size=(300, 17), **options)
    image = EncodedImage(content, "a.jpg")
    assert (image.size, image.portable_bytes()) == ((300, 17), content)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.95])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"kind": "PNG"}, {"kind": "BMP"}])
@pytest.mark.parametrize("method", ["decode", "portable_bytes"])
def test_a_truncated_image_is_an_error(tmp_path, method, options, share):
    content = picture(size=(200, 200), **options)
    (tmp_path / "cut.jpg").write_bytes(content[: int(share * len(content))])
    with pytest.raises(CtxaugError, match=r"cut\.jpg.*corrupt"):
        getattr(ImageFile(tmp_path / "cut.jpg"), method)()


def test_bytes_after_the_end_of_a_jpeg_are_harmless():
    content = picture() + b"a motion photo's video"
    assert EncodedImage(content, "a.jpg").portable_bytes() == content


def test_a_huge_image_is_refused_from_its_header():
    content = picture(size=(0x0123, 0x0145)).replace(b"\x01\x23\x01\x45", b"\xf0\x00\xf0\x00")
    with pytest.raises(CtxaugError, match="too large"):
        EncodedImage(content, "a.jpg")


def test_a_file_is_read_when_it_is_decoded(tmp_path):
    path = tmp_path / "a.jpg"
    path.write_bytes(picture(1))
    image = ImageFile(path)
    assert fingerprint(image) == fingerprint(EncodedImage(picture(1), "b.jpg"))
    path.write_bytes(picture(2, size=(9, 9)))
    assert fingerprint(image) != fingerprint(EncodedImage(picture(1), "b.jpg"))
    with pytest.raises(CtxaugError, match="has changed"):
        image.decode()


def test_anything_but_jpeg_is_encoded_without_loss():
    image = encode_pixels(pixels(), "scan.v2.bmp")
    assert image.name == "scan.v2.png"
    assert np.array_equal(image.decode(), pixels())
