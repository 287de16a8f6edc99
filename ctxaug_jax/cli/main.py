"""The entry point: picks the command, and turns the user's errors into one-line messages."""

import argparse
import functools
import importlib
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ctxaug_jax.core.errors import CtxaugError, is_out_of_memory, printable
from ctxaug_jax.runtime.process import COMPILATION_CACHE, reuse_freed_memory

# Each command is the function `run` of the module with its name. Only the chosen one is imported,
# which keeps `--help` instant and JAX out of the commands that don't need it.
COMMANDS = {
    "demo": "Augment procedural scenes, with no download.",
    "inspect": "Say what a data set holds.",
    "convert": "Write a data set in another format.",
    "augment": "Paste objects into the training images, and write a larger data set.",
    "train-context": "Train a model of where objects belong.",
    "train-detector": "Train a detector, pasting on the fly.",
    "detect": "Run a trained detector on images.",
    "export": "Write a detector as a program that needs JAX alone.",
    "evaluate": "Score detections against a data set's labels.",
    "train-gan": "Train a generator of labelled images.",
    "generate": "Write a data set of generated images.",
    "compare": "Find out whether pasting helps on your data.",
    "experiment": "Train and score a grid of detectors.",
    "recipes": "List the recipes that come with the package, or print one.",
}


def _choose_command(argv: Sequence[str]) -> str:
    listing = "\n".join(f"  {name:<16}{summary}" for name, summary in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="ctxaug",
        description="Better object detectors from few labelled images.",
        epilog=f"commands:\n{listing}\n\n`ctxaug COMMAND --help` lists a command's options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND")
    return parser.parse_args(argv[:1] or ["--help"]).command


@functools.cache
def _set_up_process() -> None:
    reuse_freed_memory()
    _hide_orbax_tracebacks()
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", COMPILATION_CACHE)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")


def _hide_orbax_tracebacks() -> None:
    """When a write fails, each of its threads prints one. The error reaches us as well."""
    for name in ("absl", "asyncio", "concurrent.futures"):
        logging.getLogger(name).addFilter(lambda record: not record.exc_info)
    show = sys.unraisablehook
    sys.unraisablehook = lambda lost: str(lost.exc_value) == "Event loop is closed" or show(lost)


@contextmanager
def _notes_on_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("ctxaug_jax"), logging.StreamHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    # Libraries give the root logger a handler, which would print each note a second time.
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = True


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    command = _choose_command(argv)
    _set_up_process()
    if not any(word.startswith("--hosts.") for word in argv):
        # On one host of a TPU pod, the runtime would otherwise wait for all the others.
        for name in ("TPU_HOST_BOUNDS", "TPU_PROCESS_BOUNDS"):
            os.environ.setdefault(name, "1,1,1")
    try:
        from ctxaug_jax.cli.arguments import call

        module = importlib.import_module(f"ctxaug_jax.cli.{command.replace('-', '_')}")
        with _notes_on_stderr():
            call(module.run, argv[1:], prog=f"ctxaug {command}")
    except (CtxaugError, OSError) as error:
        print(*map(printable, f"error: {error}".split("\n")), sep="\n", file=sys.stderr)
        return 1
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        print("error: There is not enough memory for this job.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 0
