"""Threads, processes, progress bars, the allocator and the compilation cache."""
