"""Process-wide settings that make JAX faster: the C allocator and the compilation cache."""

import ctypes
import os
import platform

import platformdirs

COMPILATION_CACHE = str(platformdirs.user_cache_path("ctxaug") / "compiled")

# Parameters of mallopt(3).
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -3, -4, -8

# Larger blocks still go back to the kernel: in the heap, each would soon leave a hole of its size.
_LARGEST_KEPT = 2**30

# All threads then share one allocator lock, which many cores would queue for.
_MOST_CORES = 16


def reuse_freed_memory() -> None:
    """Keep freed memory in this process. Call it before the first JAX computation.

    XLA allocates its scratch space anew at each call, and glibc returns large blocks to the kernel
    at once, so every step pays again for faulting in and zeroing the same pages. This affects the
    whole process, so the library never does it unasked; the command line does.
    """
    if platform.libc_ver()[0] == "glibc" and (os.cpu_count() or 1) <= _MOST_CORES:
        libc = ctypes.CDLL(None)
        libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_ARENA_MAX, 1)
        if not libc.mallopt(_MMAP_THRESHOLD, _LARGEST_KEPT):  # older versions allow 32 MB at most
            libc.mallopt(_MMAP_MAX, 0)
