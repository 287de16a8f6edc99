"""The detector's own step under `pmap`. Each device mines its hard negatives alone.

python examples/train_pmap.py DATA configs/detector_cpu.yaml
"""

import sys

import jax
import numpy as np

import ctxaug_jax as ca


def main(path: str, recipe: str) -> None:
    """Train without pasting."""
    ca.reuse_freed_memory()
    settings = ca.load_settings(ca.TrainDetectorSettings, recipe)
    data = ca.load_dataset(path).training_split()
    network, state = ca.init_detector(len(data.classes), settings)

    devices = jax.local_device_count()
    step = ca.make_detector_step(network, settings, axis_name="devices")
    step = jax.pmap(step, "devices", in_axes=(0, 0, None), donate_argnums=0)
    state = jax.tree.map(lambda leaf: np.stack([leaf] * devices), state)
    key = jax.random.key(settings.seed)

    examples = ca.DetectionExamples(data, settings.network.input_size, settings.classical)
    batches = ca.load_batches(
        examples, len(data), batch_size=settings.batch_size, steps=settings.steps
    )
    for number, batch in enumerate(batches):
        shares = jax.tree.map(lambda rows: rows.reshape(devices, -1, *rows.shape[1:]), batch)
        state, metrics = step(state, shares, key)
        if number % 10 == 0:
            print(f"step {number} loss {np.mean(metrics['loss']):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
