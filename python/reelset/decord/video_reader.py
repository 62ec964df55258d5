"""decord's `VideoReader`, over ours.

It has a position, which every read moves and from which `next` reads. Times count from the first
frame. Errors have the classes that decord gives them, with reelset's own as their cause.
"""

import operator
from fractions import Fraction
from typing import Any

import numpy as np

from .. import _video
from .._errors import CorruptError, Error
from .._stand_in import RefusalError, StandIn
from .bridge import _bridged
from .ndarray import DECORDContext, cpu

__all__ = ["VideoReader"]

_ON_CPU = cpu()


class DECORDError(Exception):
    """A frame could not be decoded."""


class DECORDLimitReachedError(DECORDError):
    """A frame is damaged, and `fault_tol` was set."""


class _DeviceError(RefusalError, DECORDError):
    """A script that tries the GPU first expects a `DECORDError`."""


class VideoReader(StandIn):
    """Decodes a video to RGB frames of (height, width, 3).

    Args:
        uri: A path, a URL, a `reelset.VideoReader`, or a file object, which is read at once.
        ctx: Only `cpu()`.
        width, height: The size to stretch frames to. A side below 1 stays as it is.
        num_threads: Threads for one call; 0 means one for each core.
        fault_tol: No other frame is ever given in place of a damaged one. That is a
            `DECORDLimitReachedError` if this is 0 or more, and else a `DECORDError`.
    """

    def __init__(
        self,
        uri: Any,
        ctx: DECORDContext = _ON_CPU,
        width: int = -1,
        height: int = -1,
        num_threads: int = 0,
        fault_tol: float = -1,
    ) -> None:
        if not hasattr(ctx, "device_type"):
            raise AssertionError(f"ctx is such as cpu(0), not {ctx!r}")
        if ctx.device_type != _ON_CPU.device_type:
            raise _DeviceError(f"reelset decodes on the CPU, and not on the device {ctx}")
        try:
            reader = _video.VideoReader(uri.read() if hasattr(uri, "read") else uri)
            size = None
            if width > 0 or height > 0:
                own_height, own_width = reader.get_batch([]).shape[1:3]
                size = (height if height > 0 else own_height, width if width > 0 else own_width)
            super().__init__(_video.VideoReader(reader, size=size, threads=max(num_threads, 0)))
        except Error as error:
            raise RuntimeError(str(error)) from error
        self._has_limit = float(fault_tol) >= 0
        self._position = 0
        # Private in decord too, but scripts read it.
        self._num_frame = len(self)

    def __getitem__(self, idx: int | slice) -> Any:
        """A frame, or the batch of a slice."""
        if isinstance(idx, slice):
            return self.get_batch(range(len(self))[idx])
        self._position = int(self._checked(operator.index(idx)))
        return self.next()

    def next(self) -> Any:
        """The frame at the position, or `StopIteration` at the end."""
        if self._position >= len(self):
            raise StopIteration
        self._position += 1
        return self._read(self._position - 1)

    def get_batch(self, indices: Any) -> Any:
        """The frames of these numbers, in the order asked. A fraction is cut off."""
        frames = self._checked(indices).reshape(-1).tolist()
        if frames:
            # decord decodes a repeated frame only where it first comes.
            self._position = list(dict.fromkeys(frames))[-1] + 1
        return self._read(frames)

    def get_frame_timestamp(self, idx: Any) -> Any:
        """When each of these frames begins and ends, as float32 seconds along a last axis of 2."""
        frames = self._checked(range(len(self))[idx] if isinstance(idx, slice) else idx)
        starts = self._ticks[frames] - self._ticks[0]
        ticks = np.stack([starts, starts + self._lengths(frames)], axis=-1)
        return self._seconds(ticks).astype(np.float32)

    def get_key_indices(self) -> list[int]:
        """The numbers of the key frames."""
        return [int(frame) for frame in self._reader.key_frames]

    def get_avg_fps(self) -> float:
        """The mean number of frames a second."""
        duration = int(self._ticks[-1] - self._ticks[0]) * Fraction(*self._time_base)
        if self._container == "mp4" and duration > 0:
            return float(len(self) / duration)
        # Other containers round their times, so the rate that they state is the more exact.
        return self._reader.metadata.frame_rate

    def seek(self, pos: int) -> None:
        """The same as `seek_accurate`, where decord lands somewhere near."""
        self.seek_accurate(pos)

    def seek_accurate(self, pos: int) -> None:
        """Make this frame the one that `next` gives."""
        if not 0 <= pos < len(self):
            raise AssertionError(f"frame {pos} is outside a video of {len(self)} frames")
        self._position = operator.index(pos)

    def skip_frames(self, num: int = 1) -> None:
        """Move the position on. Nothing is decoded."""
        if num < 1:
            raise AssertionError(f"at least 1 frame is skipped, not {num}")
        self._position += operator.index(num)

    def _checked(self, indices: Any) -> Any:
        """Frame numbers that count from the start, in the shape given."""
        frames = np.asarray(indices).astype(np.int64)
        outside = frames[(frames < -len(self)) | (frames >= len(self))]
        if outside.size:
            raise IndexError(f"frame {outside[0]} is outside a video of {len(self)} frames")
        return frames % len(self)

    def _read(self, frames: int | list[int]) -> Any:
        try:
            return _bridged(self._reader[frames])
        except Error as error:
            is_past_limit = self._has_limit and isinstance(error, CorruptError)
            raise (DECORDLimitReachedError if is_past_limit else DECORDError)(str(error)) from error
