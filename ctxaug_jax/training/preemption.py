"""SIGTERM, which a cloud or a scheduler sends shortly before it takes a machine away."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


@contextmanager
def deferred_sigterm() -> Iterator[threading.Event]:
    """Within the block SIGTERM only sets the event. If that is set at its end, the process exits.

    Python gives signals to the main thread alone, so in any other the event stays clear.
    """
    preempted = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield preempted
        return
    before = signal.signal(signal.SIGTERM, lambda *_: preempted.set())
    try:
        yield preempted
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)
    if preempted.is_set():
        log.warning("Stopped by SIGTERM. The same command goes on from the saved checkpoint.")
        raise SystemExit(128 + signal.SIGTERM)
