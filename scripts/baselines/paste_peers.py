"""Pasting with AlbumentationsX and cap-augmentation, from objects that are cut out beforehand."""

import json
import multiprocessing
import shutil
import tempfile
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any

import albumentations
import cv2
import numpy as np
from cap_augmentation import CapAug
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

PASSES, COPIES = 5, 4
MIN_AREA = 36**2
# On VOC, pastes of about the area that ours have.
SCALES, HEIGHTS = (0.43, 1.12), (0.17, 0.56)

Json = dict[str, Any]


def _read(coco: COCO, inputs: Path, image_id: int) -> Json:
    image = cv2.imread(str(inputs / "images" / coco.imgs[image_id]["file_name"]))
    objects = [one for one in coco.imgToAnns[image_id] if one["segmentation"]]
    masks = np.array([coco.annToMask(one) for one in objects], np.uint8)
    return {
        "image": image,
        "masks": masks.reshape(-1, *image.shape[:2]),
        "bboxes": np.array([one["bbox"] for one in objects], np.float32).reshape(-1, 4),
        "labels": [one["category_id"] for one in objects],
    }


def _donors(sample: Json) -> list[Json]:
    donors = []
    for mask, label in zip(sample["masks"], sample["labels"], strict=True):
        x, y, width, height = cv2.boundingRect(mask)
        if width * height >= MIN_AREA:
            window = np.s_[y : y + height, x : x + width]
            pixels = {"image": sample["image"][window].copy(), "mask": mask[window].copy()}
            donors.append({**pixels, "bbox_labels": {"labels": label}})
    return donors


def paster(donors: list[Json]) -> Callable[[Json], Json]:
    transform = albumentations.Compose(
        [albumentations.CopyAndPaste(blend_mode="gaussian", scale_range=SCALES, p=1)],
        bbox_params=albumentations.BboxParams(coord_format="coco", label_fields=["labels"]),
        telemetry=False,
    )
    rng = np.random.default_rng(0)

    def paste(sample: Json) -> Json:
        chosen = [donors[index] for index in rng.integers(len(donors), size=2)]
        return transform(**sample, copy_paste_metadata=chosen)

    return paste


def in_memory(inputs: Path) -> tuple[list[Json], list[Json]]:
    cv2.setNumThreads(1)
    coco = COCO(inputs / "annotations.json")
    samples = [_read(coco, inputs, image_id) for image_id in coco.imgs]
    return samples, [donor for sample in samples for donor in _donors(sample)]


def _passes(paste: Callable[[Any], Any], samples: list[Any]) -> Callable[[], int]:
    def turn() -> int:
        for sample in samples * PASSES:
            paste(sample)
        return len(samples) * PASSES

    return turn


def albumentations_paste(inputs: Path) -> tuple[str, Callable[[], int]]:
    samples, donors = in_memory(inputs)
    note = f"AlbumentationsX {albumentations.__version__}, one thread. Updates masks and boxes."
    return note, _passes(paster(donors), samples)


def cap_paste(inputs: Path) -> tuple[str, Callable[[], int]]:
    samples, donors = in_memory(inputs)
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{number}.png" for number in range(len(donors))]
        for path, donor in zip(paths, donors, strict=True):
            alpha = cv2.GaussianBlur(255 * donor["mask"], (5, 5), 2)
            cv2.imwrite(path, np.dstack([donor["image"], alpha]))
        places = {"x_range": (0.1, 0.9), "y_range": (0.4, 1.0), "normalized_range": True}
        paste = CapAug(paths, n_objects_range=(2, 2), h_range=HEIGHTS, rng=0, **places)
        for number in range(len(paths)):  # fills its cache
            paste.select_image(paths, number)
    note = "cap-augmentation, one thread. Leaves the labels of covered objects as they were."
    return note, _passes(paste, [sample["image"] for sample in samples])


# What the forked workers of `albumentations_folder` inherit.
_job: Json = {}


def _cut(image_id: int) -> list[Json]:
    return _donors(_read(_job["coco"], _job["inputs"], image_id))


def _augment(image_id: int) -> list[tuple[Json, list[Json]]]:
    entry, images = _job["coco"].imgs[image_id], _job["out"] / "images"
    shutil.copyfile(_job["inputs"] / "images" / entry["file_name"], images / entry["file_name"])
    sample = _read(_job["coco"], _job["inputs"], image_id)
    written = [(entry, _job["coco"].imgToAnns[image_id])]
    for copy in range(COPIES):
        result, name = _job["paste"](sample), f"{image_id}_{copy}.jpg"
        cv2.imwrite(str(images / name), result["image"], [cv2.IMWRITE_JPEG_QUALITY, 95])
        objects = []
        for mask, label in zip(result["masks"], result["labels"], strict=False):
            rle = coco_mask.encode(np.asfortranarray(mask))
            shape = {"bbox": coco_mask.toBbox(rle).tolist(), "area": int(coco_mask.area(rle))}
            rle["counts"] = rle["counts"].decode()
            objects.append({"category_id": int(label), "iscrowd": 0, "segmentation": rle, **shape})
        written.append(({**entry, "file_name": name}, objects))
    return written


def albumentations_folder(inputs: Path) -> tuple[str, Callable[[], int]]:
    cv2.setNumThreads(1)
    processes = multiprocessing.get_context("fork")

    def turn() -> int:
        with tempfile.TemporaryDirectory() as out:
            coco = COCO(inputs / "annotations.json")
            _job.update(coco=coco, inputs=inputs, out=Path(out))
            (Path(out) / "images").mkdir()
            with processes.Pool() as pool:
                _job["paste"] = paster(list(chain.from_iterable(pool.map(_cut, coco.imgs))))
            with processes.Pool() as pool:
                written = list(chain.from_iterable(pool.map(_augment, coco.imgs)))
            objects = [{**one, "image_id": n} for n, (_, own) in enumerate(written) for one in own]
            result = {
                "categories": coco.dataset["categories"],
                "images": [{**entry, "id": n} for n, (entry, _) in enumerate(written)],
                "annotations": [{**one, "id": n} for n, one in enumerate(objects, 1)],
            }
            (Path(out) / "annotations.json").write_text(json.dumps(result))
        return len(coco.imgs) * COPIES

    return f"A script on AlbumentationsX, a process for each core, {COPIES} copies.", turn
