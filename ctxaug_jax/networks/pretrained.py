"""ImageNet weights for `ResNet`, from Hugging Face or a local safetensors file."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.networks.resnet import Architecture, ResNet

_TIMM_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
# The classifier, and a counter that PyTorch's batch norm keeps.
_NOT_BACKBONE = r"fc\.(weight|bias)|.*\.num_batches_tracked"


def load_backbone(source: str) -> tuple[Architecture, dict[str, Any]]:
    """Read a ResNet's shape and its variables, `{"params": ..., "batch_stats": ...}`.

    Args:
        source: A Hugging Face model such as `timm/resnet50.tv_in1k`, or a `.safetensors` file
            with timm's or torchvision's names.
    """
    tensors = read_tensors(source)
    try:
        architecture = _architecture_of(tensors)
        variables = dict(_convert(tensors, architecture))
    except (KeyError, ValueError) as error:
        raise CtxaugError(
            f"{source} is not a plain ResNet with timm's names: {error} is missing or doesn't fit."
        ) from error
    left = set(tensors) - set(map(timm_name, variables))
    if unused := sorted(name for name in left if not re.fullmatch(_NOT_BACKBONE, name)):
        raise CtxaugError(
            f"{source} is not a plain ResNet: it has {len(unused)} more tensors, such as "
            f"{unused[0]}, without which its features would be wrong."
        )
    return architecture, unflatten_dict(variables)


def read_tensors(source: str) -> dict[str, np.ndarray]:
    """The weights of a Hugging Face model, or of a `.safetensors` file."""
    path = Path(source).expanduser() if source.endswith(".safetensors") else _download(source)
    try:
        return safetensors.numpy.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise CtxaugError(f"Can't read the weights {source}: {error}") from error


def _download(name: str) -> Path:
    import huggingface_hub

    try:
        # Asking the hub about a file that is already here would stall a machine with no network.
        cached = huggingface_hub.try_to_load_from_cache(name, "model.safetensors")
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # A broken download or proxy has no class in common with the rest.
        raise CtxaugError(
            f"Can't get the weights {name!r} from Hugging Face ({type(error).__name__}). "
            "Check the name and the network, or fetch its model.safetensors on another machine "
            "and give that file's path in place of the name."
        ) from error


def _architecture_of(tensors: Mapping[str, np.ndarray]) -> Architecture:
    blocks = tuple(
        sum(bool(re.fullmatch(rf"layer{stage}\.\d+\.conv1\.weight", name)) for name in tensors)
        for stage in range(1, 5)
    )
    if not all(blocks):
        raise KeyError(f"layer{blocks.index(0) + 1}")
    return Architecture(blocks, "layer1.0.conv3.weight" in tensors, len(tensors["conv1.weight"]))


def timm_name(path: tuple[str, ...]) -> str:
    """The name in a timm file of the variable at `(collection, module, ..., leaf)`."""
    _, *modules, kind, leaf = path
    short = "conv" if kind == "conv" else "bn"
    if modules == ["stem"]:
        module = f"{short}1"
    else:
        block, layer = modules
        module = block.replace("stage", "layer").replace("_block", ".") + "."
        module += f"downsample.{int(kind == 'norm')}" if layer == "shortcut" else short + layer[-1]
    return f"{module}.{_TIMM_NAMES.get(leaf, leaf)}"


def _convert(
    tensors: Mapping[str, np.ndarray], architecture: Architecture
) -> Iterator[tuple[tuple[str, ...], np.ndarray]]:
    image = jax.ShapeDtypeStruct((1, 32, 32, 3), jnp.float32)
    wanted = jax.eval_shape(lambda x: ResNet(architecture).init(jax.random.key(0), x), image)
    for path, slot in flatten_dict(wanted).items():
        name = timm_name(path)
        tensor = tensors[name].transpose(2, 3, 1, 0) if slot.ndim == 4 else tensors[name]
        if tensor.shape != slot.shape:
            raise KeyError(name)
        yield path, np.ascontiguousarray(tensor, np.float32)
