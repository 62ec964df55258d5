"""decord's devices, and the arrays that its reader gives unless a bridge is set."""

from dataclasses import dataclass
from typing import Any

import numpy as np

__all__ = ["NDArray", "cpu", "gpu"]

_CPU, _GPU = 1, 2


@dataclass(frozen=True)
class DECORDContext:
    """A device, with its type as DLPack numbers it."""

    device_type: int
    device_id: int

    def __repr__(self) -> str:
        return f"{'cpu' if self.device_type == _CPU else 'gpu'}({self.device_id})"


def cpu(dev_id: int = 0) -> DECORDContext:
    """The device on which reelset decodes. Its number makes no difference."""
    return DECORDContext(_CPU, dev_id)


def gpu(dev_id: int = 0) -> DECORDContext:
    """A device that a reader refuses."""
    return DECORDContext(_GPU, dev_id)


class NDArray:
    """Decoded frames. `asnumpy()` copies them, and `numpy.asarray` and DLPack share them."""

    ctx = context = cpu()

    def __init__(self, array: np.ndarray[Any, Any]) -> None:
        self._array = array

    @property
    def shape(self) -> tuple[int, ...]:
        """(height, width, 3), with the number of frames before them for a batch."""
        return tuple(self._array.shape)

    @property
    def dtype(self) -> str:
        """The name of the values' type."""
        return str(self._array.dtype)

    def asnumpy(self) -> np.ndarray[Any, Any]:
        """A copy as a NumPy array."""
        return self._array.copy()

    def to_dlpack(self) -> Any:
        """A capsule, such as `torch.utils.dlpack.from_dlpack` takes."""
        return self._array.__dlpack__()

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CPU, 0

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return self._array.astype(dtype or self._array.dtype, copy=bool(copy))

    def __len__(self) -> int:
        """As in decord, this counts values and not frames."""
        return self._array.size

    def __repr__(self) -> str:
        return f"<decord.NDArray shape={self.shape}, {self.ctx}>\n{self._array!r}"

    def __str__(self) -> str:
        return str(self._array)
