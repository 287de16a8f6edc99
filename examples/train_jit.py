"""An experiment script from the pure pieces, with a loss of its own, under `jit` on all devices.

python examples/train_jit.py DATA configs/detector_cpu.yaml
"""

import sys

import jax
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import ctxaug_jax as ca

BOX_WEIGHT = 2.0


def main(path: str, recipe: str) -> None:
    """Train with random pasting, then score the training images."""
    ca.reuse_freed_memory()
    settings = ca.load_settings(ca.TrainDetectorSettings, recipe)
    data = ca.load_dataset(path).training_split()
    network, state = ca.init_detector(len(data.classes), settings)

    def loss(variables: dict, batch: ca.DetectionBatch, key: jax.Array) -> tuple[jax.Array, ca.Aux]:
        outputs, updates = network.apply(variables, batch.images, train=True, mutable="batch_stats")
        _, parts = ca.detection_loss(outputs, batch, settings.loss)
        return parts["class_loss"] + BOX_WEIGHT * parts["box_loss"], ca.Aux(parts, updates)

    mesh = jax.make_mesh((jax.device_count(),), ("data",), (AxisType.Auto,))
    whole, split = NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec("data"))
    step = ca.make_step(loss, ca.make_detector_optimizer(settings))
    step = jax.jit(step, in_shardings=(whole, split, whole), out_shardings=whole, donate_argnums=0)
    state, key = jax.device_put((state, jax.random.key(settings.seed)), whole)

    paste = ca.CopyPaste.fit(data)
    examples = ca.DetectionExamples(data, settings.network.input_size, settings.classical, paste)
    batches = ca.load_batches(
        examples, len(data), batch_size=settings.batch_size, steps=settings.steps
    )
    for number, batch in enumerate(batches):
        state, metrics = step(state, batch, key)
        if number % 10 == 0:
            print(f"step {number} loss {metrics['loss']:.3f}")

    detector = ca.Detector(network, state.variables, data.classes, data.category_ids)
    scores = ca.evaluate(data.records, list(detector.detect_all(data.records)), data.classes)
    print(f"mAP on the training images {scores.map:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
