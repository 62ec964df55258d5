"""What `reelset.torchcodec` and `reelset.decord` share. Each stands in for a peer's reader."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ._errors import UnsupportedError
from ._reelset import container_clock
from ._video import VideoReader


class RefusalError(UnsupportedError, RuntimeError):
    """The peer can do this, and we cannot. A script that has a fallback expects `RuntimeError`."""


def refused(name: str, advice: str) -> Callable[..., NoReturn]:
    """Takes the place of a peer's class, so that a script which only imports it still runs."""

    def refuse(*arguments: Any, **options: Any) -> NoReturn:
        raise RefusalError(f"reelset has no {name}; {advice}")

    return refuse


class StandIn:
    """A reader of ours, with the times of its frames as its container has them."""

    def __init__(self, reader: VideoReader) -> None:
        self._reader = reader
        self._ticks, self._time_base, self._stream, self._container = container_clock(reader)

    def __len__(self) -> int:
        return len(self._ticks) - 1

    @property
    def _hf_encoded(self) -> VideoReader:
        """What a feature makes a cell of. The name is that which `datasets` gives its decoders."""
        return self._reader

    def _seconds(self, ticks: Any) -> Any:
        numerator, denominator = self._time_base
        return np.multiply(ticks, numerator, dtype=np.float64) / denominator

    def _lengths(self, frames: Any) -> Any:
        """How many ticks each of these frames lasts."""
        lengths = self._ticks[frames + 1] - self._ticks[frames]
        if self._container not in ("matroska", "flv"):
            return lengths
        # These round each time to a millisecond, but state one length for all frames.
        stated = self._ticks[-1] - self._ticks[-2]
        return np.where(abs(lengths - stated) <= 1, stated, lengths)
