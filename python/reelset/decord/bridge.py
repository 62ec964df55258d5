"""The kind of array that readers give. As in decord, each thread has its own choice."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from .._output import converter
from .._stand_in import RefusalError
from .ndarray import NDArray

__all__ = ["reset_bridge", "set_bridge", "use_tensorflow", "use_torch"]


class _Choice(threading.local):
    name = "native"


_choice = _Choice()


def set_bridge(new_bridge: str) -> None:
    """Give `"torch"` or `"tensorflow"` tensors from now on, or `"native"` for `NDArray`."""
    if new_bridge in ("mxnet", "tvm"):
        raise RefusalError(f"reelset has no bridge to {new_bridge}")
    if new_bridge not in ("native", "torch", "tensorflow"):
        raise AssertionError(f"a bridge is 'native', 'torch' or 'tensorflow', not {new_bridge!r}")
    _choice.name = new_bridge


def reset_bridge() -> None:
    """Give `NDArray` again."""
    set_bridge("native")


def use_torch() -> contextlib.AbstractContextManager[None]:
    """Give torch tensors inside a `with` block."""
    return _using("torch")


def use_tensorflow() -> contextlib.AbstractContextManager[None]:
    """Give TensorFlow tensors inside a `with` block."""
    return _using("tensorflow")


def use_mxnet() -> contextlib.AbstractContextManager[None]:
    return _using("mxnet")


def use_tvm() -> contextlib.AbstractContextManager[None]:
    return _using("tvm")


@contextlib.contextmanager
def _using(name: str) -> Iterator[None]:
    before = _choice.name
    set_bridge(name)
    try:
        yield
    finally:
        _choice.name = before


def _bridged(frames: Any) -> Any:
    return NDArray(frames) if _choice.name == "native" else converter(_choice.name)(frames)
