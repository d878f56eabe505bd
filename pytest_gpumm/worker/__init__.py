"""Kernels run in child processes, so that a crash or a hang costs one case and no more."""

from .pool import Workers

__all__ = ["Workers"]
