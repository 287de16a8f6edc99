"""The method `sam`: Segment Anything 2 (Ravi et al., 2024), prompted with boxes, on PyTorch."""

import logging
from collections.abc import Iterator
from pathlib import Path
from threading import Lock

import cv2
import numpy as np
from jaxtyping import Float

from ctxaug_jax.core.bitmaps import Bitmap
from ctxaug_jax.core.boxes import centres, sizes
from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.sample import Image, Sample
from ctxaug_jax.masks.crops import Crop
from ctxaug_jax.masks.gate import accept
from ctxaug_jax.networks.resnet import IMAGENET_MEAN, IMAGENET_STD

# SAM draws 256 cells across what it sees, so a box under 1/32 of that gets a closer view.
_MAX_ZOOM = 32
_BOXES_AT_ONCE = 16
# Pixels across the crop on which a mask is judged.
_SIDE = 256
# The least IoU that SAM must expect of its own mask.
_MIN_EXPECTED_IOU = 0.7


class SamSegmenter:
    """Runs SAM 2 on a CUDA device if there is one, and otherwise on the CPU."""

    def __init__(self, weights: str) -> None:
        try:
            import torch
            from transformers import Sam2Model
        except ImportError as error:
            raise CtxaugError(
                f"Masks from SAM need an extra ({error}). Install it with "
                "`pip install '.[sam]'` in the project's folder, or use `--masks auto`."
            ) from error
        # The published files also hold the parts for video, and Transformers warns of that.
        logging.getLogger("transformers.configuration_utils").setLevel(logging.ERROR)
        try:
            model, report = Sam2Model.from_pretrained(
                str(Path(weights).expanduser()), use_safetensors=True, output_loading_info=True
            )
        except Exception as error:  # The hub client's errors have no class in common.
            raise CtxaugError(
                f"Can't load the SAM 2 model {weights!r} ({type(error).__name__}). Check the name "
                "and the network, or give a folder with its config.json and model.safetensors."
            ) from error
        if report["missing_keys"]:
            raise CtxaugError(f"{weights} is not a SAM 2: it lacks some of the weights.")
        self._model = model.to("cuda" if torch.cuda.is_available() else "cpu").eval()
        self._side = model.config.prompt_encoder_config.image_size
        # PyTorch already uses every core, and each image in flight holds a gigabyte.
        self._turn = Lock()

    def __call__(self, sample: Sample, wanted: list[int]) -> list[Bitmap | None]:
        masks: dict[int, Bitmap | None] = {}
        for window, members in plan_views(sample.boxes[wanted], sample.size, self._side):
            view, boxes = Crop(sample.image, window, window), sample.boxes[wanted][members]
            with self._turn:
                answers = self._predict(view.square(self._side), view.fractions(boxes))
                for member, box, (logits, expected) in zip(members, boxes, answers, strict=True):
                    crop = Crop.around(sample.image, box)
                    sure = expected >= _MIN_EXPECTED_IOU
                    masks[member] = accept(crop, resample(logits, view, crop)) if sure else None
        return [masks[member] for member in range(len(wanted))]

    def _predict(
        self, pixels: Image, fractions: Float[np.ndarray, "n 4"]
    ) -> Iterator[tuple[np.ndarray, float]]:
        """For each box, the logits of its mask over the image, and the IoU that SAM expects."""
        import torch

        device = self._model.device
        image = torch.from_numpy((pixels - IMAGENET_MEAN) / IMAGENET_STD).permute(2, 0, 1)
        with torch.inference_mode():
            embeddings = self._model.get_image_embeddings(image[None].to(device))
            for boxes in torch.from_numpy(fractions * self._side).split(_BOXES_AT_ONCE):
                output = self._model(
                    image_embeddings=embeddings,
                    input_boxes=boxes[None].to(device),
                    multimask_output=False,
                )
                logits = output.pred_masks[0, :, 0].float().cpu().numpy()
                yield from zip(logits, output.iou_scores[0, :, 0].tolist(), strict=True)


def plan_views(
    boxes: Float[np.ndarray, "n 4"], frame: tuple[int, int], resolution: int
) -> Iterator[tuple[np.ndarray, list[int]]]:
    """Windows of an image, each with the indices of the boxes that it shows whole and large enough.

    An image of at most `resolution` pixels needs only one window.
    """
    limit = np.array(frame[::-1])
    lengths = sizes(boxes).max(1)
    pending = np.ones(len(boxes), bool)
    while pending.any():
        largest = np.argmax(lengths * pending)
        reach = max(_MAX_ZOOM / 2 * lengths[largest], resolution)
        size = np.minimum(np.ceil(reach), limit)
        corner = np.clip(np.floor(centres(boxes[largest]) - size / 2), 0, limit - size)
        whole = ((boxes[:, :2] >= corner) & (boxes[:, 2:] <= corner + size)).all(1)
        shown = pending & whole & (np.maximum(_MAX_ZOOM * lengths, resolution) >= size.max())
        shown[largest] = True
        pending &= ~shown
        window = np.concatenate([corner, corner + size], dtype=np.float32)
        yield window, np.flatnonzero(shown).tolist()


def resample(
    scores: Float[np.ndarray, "cells cells"], view: Crop, crop: Crop
) -> Float[np.ndarray, "side side"]:
    """Turn a map of one part of an image into a map of another."""
    left, top, right, bottom = view.fractions(crop.window) * len(scores)
    across, down = (right - left) / _SIDE, (bottom - top) / _SIDE
    # OpenCV counts from the centre of the first pixel.
    warp = np.array([[across, 0, left + (across - 1) / 2], [0, down, top + (down - 1) / 2]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(scores, warp, (_SIDE,) * 2, flags=flags, borderMode=cv2.BORDER_REPLICATE)
