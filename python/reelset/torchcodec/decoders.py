"""torchcodec's `VideoDecoder`, over a `VideoReader`.

Each method turns its arguments into frame numbers, and the reader decodes those. Times are on the
container's clock, as in torchcodec, and have none of the reader's slack. Errors have the classes
that torchcodec gives them, with reelset's own as their cause.
"""

import contextlib
import functools
import io
import math
import numbers
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch

from .._errors import Error, OutOfRangeError
from .._stand_in import RefusalError, StandIn, refused
from .._video import VideoReader
from ._frames import Frame, FrameBatch
from ._metadata import VideoStreamMetadata, read_metadata
from .transforms import Step, _own_transform

__all__ = ["CpuFallbackStatus", "VideoDecoder", "VideoStreamMetadata"]

AudioDecoder = refused("AudioDecoder", "use reelset.AudioReader")
set_cuda_backend = refused("set_cuda_backend", "it decodes on the CPU")

# FFmpeg's names for samples of more than 8 bits end in their depth and byte order.
_DEEP_PIXELS = re.compile(r"(9|1[0-6]|32|48|64)[lb]e$")
# Transforms take so many frames at a time, so that a long video is never whole at its full size.
_FRAMES_AT_ONCE = 16


@dataclass
class CpuFallbackStatus:
    """Always false, since decoding never begins on another device."""

    status_known: bool = True

    def __bool__(self) -> bool:
        return False


class VideoDecoder(StandIn):
    """Decodes one video stream to torch tensors.

    Args:
        source: A path, a URL, bytes, a tensor of bytes, a binary file object, or a `VideoReader`.
        stream_index: The stream's index among all streams. By default, the largest default video.
        dimension_order: `"NCHW"` or `"NHWC"`.
        num_ffmpeg_threads: Threads for one call; 0 means one for each core.
        device: Only the CPU.
        seek_mode: Either mode gives exact frames.
        transforms: Steps from `reelset.torchcodec.transforms`, torchcodec or torchvision.
        output_dtype: `torch.uint8`, `torch.float32` for values from 0 to 1, or `"auto"`, which
            gives floats for video of more than 8 bits.
        custom_frame_mappings: Refused, since reelset makes its own index.
    """

    def __init__(
        self,
        source: Any,
        *,
        stream_index: int | None = None,
        dimension_order: Literal["NCHW", "NHWC"] = "NCHW",
        num_ffmpeg_threads: int = 1,
        device: str | torch.device | None = None,
        seek_mode: Literal["exact", "approximate"] = "exact",
        transforms: Sequence[Any] | None = None,
        output_dtype: torch.dtype | Literal["auto"] = torch.uint8,
        custom_frame_mappings: Any = None,
    ) -> None:
        _check_choice("seek_mode", seek_mode, ["exact", "approximate"])
        _check_choice("dimension_order", dimension_order, ["NCHW", "NHWC"])
        _check_choice("output_dtype", output_dtype, [torch.uint8, torch.float32, "auto"])
        if num_ffmpeg_threads is None:
            raise ValueError("num_ffmpeg_threads is a number, not None")
        device = str(torch.get_default_device() if device is None else device)
        if device.partition(":")[0] != "cpu":
            raise RefusalError(f"reelset decodes on the CPU, and not on the device {device!r}")
        if custom_frame_mappings is not None:
            raise RefusalError("reelset makes its own index; leave out custom_frame_mappings")
        if isinstance(source, io.TextIOBase):
            raise TypeError("the file is open as text; open it with 'rb'")
        if isinstance(source, torch.Tensor):
            source = source.numpy().tobytes()

        steps = [_own_transform(transform) for transform in transforms or ()]
        with _errors_of_torchcodec(out_of_range=ValueError):
            reader = VideoReader(source, stream=stream_index)
            self._gives_floats = output_dtype == torch.float32
            if output_dtype == "auto":
                self._gives_floats = bool(_DEEP_PIXELS.search(reader.metadata.pixel_format))
            options: dict[str, Any] = {
                "threads": max(num_ffmpeg_threads, 0),
                "pixel_format": "rgb48" if self._gives_floats else "rgb24",
            }
            super().__init__(VideoReader(reader, output="torch", **options))
            self._steps: list[Step] = []
            size = None
            for step in steps:
                height, width = size or self._reader.get_batch([]).shape[1:3]
                self._steps.append(step._step((height, width)))
                size = step.size

        self.stream_index = self._stream
        self.cpu_fallback = CpuFallbackStatus()
        self._is_channels_first = dimension_order == "NCHW"
        self._starts = self._seconds(self._ticks[:-1])
        self._begin, self._end = self._seconds(self._ticks[[0, -1]]).tolist()
        # What `datasets` adds to the metadata of its decoders.
        self._more_metadata: dict[str, Any] = {}
        if not isinstance(source, str | os.PathLike | bytes | VideoReader):
            # A script may close its file, and then look.
            _ = self.metadata

    @functools.cached_property
    def metadata(self) -> VideoStreamMetadata:
        """The stream's size, rate, times and tags. The first use probes the file."""
        with _errors_of_torchcodec():
            metadata = read_metadata(self._reader, self._time_base, self._begin, self._end)
        vars(metadata).update(self._more_metadata)
        return metadata

    def __getitem__(self, key: int | slice) -> torch.Tensor:
        """The pixels of a frame, or of a slice of frames."""
        if isinstance(key, slice):
            return self._pixels(self._range(key))
        if isinstance(key, numbers.Integral):
            return self._pixels(self._checked([int(key)]))[0]
        raise TypeError(f"a decoder's index is an integer or a slice, not {type(key).__name__}")

    def get_frame_at(self, index: int) -> Frame:
        """The frame of this number. A negative one counts from the end."""
        return _only_frame(self._frames(self._checked([index])))

    def get_frames_at(self, indices: torch.Tensor | Sequence[int]) -> FrameBatch:
        """The frames of these numbers, in the order asked."""
        if isinstance(indices, torch.Tensor):
            indices = indices.to("cpu", torch.int64).numpy()
        return self._frames(self._checked(indices))

    def get_frames_in_range(self, start: int, stop: int, step: int = 1) -> FrameBatch:
        """The frames of the slice `start:stop:step`."""
        return self._frames(self._range(slice(start, stop, step)))

    def get_frame_played_at(self, seconds: float) -> Frame:
        """The frame on screen at this time."""
        return _only_frame(self._frames(self._on_screen([seconds], IndexError)))

    def get_frames_played_at(self, seconds: torch.Tensor | Sequence[float]) -> FrameBatch:
        """The frames on screen at these times, in the order asked."""
        return self._frames(self._on_screen(seconds, RuntimeError))

    def get_frames_played_in_range(
        self, start_seconds: float, stop_seconds: float, fps: float | None = None
    ) -> FrameBatch:
        """The frames on screen from the start until the stop.

        With `fps`, frames are dropped or repeated to give that rate, and have its times.
        """
        start, stop = float(start_seconds), float(stop_seconds)
        [first] = self._on_screen([start], ValueError)
        if not start <= stop <= self._end:
            raise ValueError(f"the stop must lie from {start} to {self._end} s, not at {stop} s")
        if start == stop:
            return self._frames(np.arange(0))
        if fps is None:
            return self._frames(np.arange(first, self._starts.searchsorted(stop)))
        if not fps > 0:
            raise RuntimeError(f"fps must be above 0, not {fps}")
        times = start + np.arange(math.floor((stop - start) * fps + 0.5)) * (1 / fps)
        pixels = self._pixels(self._on_screen(times, RuntimeError))
        durations = np.full(len(times), 1 / fps)
        return FrameBatch(pixels, torch.from_numpy(times), torch.from_numpy(durations))

    def get_all_frames(self, fps: float | None = None) -> FrameBatch:
        """Every frame, or the whole video at the rate `fps`."""
        return self.get_frames_played_in_range(self._begin, self._end, fps)

    def _get_key_frame_indices(self) -> torch.Tensor:
        """Private in torchcodec too, but scripts call it."""
        return torch.from_numpy(self._reader.key_frames)

    def _checked(self, indices: Any) -> Any:
        """Frame numbers that count from the start."""
        frames = np.asarray(indices).reshape(-1)
        if frames.size and frames.dtype.kind not in "iu":
            raise RuntimeError(f"frame numbers are integers, not {frames.dtype}")
        outside = frames[(frames < -len(self)) | (frames >= len(self))]
        if outside.size:
            raise IndexError(f"frame {outside[0]} is outside a video of {len(self)} frames")
        return frames.astype(np.int64) % len(self)

    def _range(self, frames: slice) -> Any:
        start, stop, step = frames.indices(len(self))
        if step < 0:
            raise RuntimeError(f"the step must be above 0, not {step}")
        return np.arange(start, stop, step)

    def _on_screen(self, seconds: Any, error: type[Exception]) -> Any:
        """The frame at each time. torchcodec's methods differ in the class of their `error`."""
        if isinstance(seconds, torch.Tensor):
            seconds = seconds.tolist()
        times = np.asarray(seconds, np.float64).reshape(-1)
        outside = times[~((times >= self._begin) & (times < self._end))]
        if outside.size:
            lasts = f"from {self._begin} until {self._end} s"
            raise error(f"{outside[0]} s is outside the video, which lasts {lasts}")
        return self._starts.searchsorted(times, side="right") - 1

    def _pixels(self, frames: Any) -> torch.Tensor:
        if self._steps and len(frames) > _FRAMES_AT_ONCE:
            in_order, places = np.unique(frames, return_inverse=True)
            parts = np.array_split(in_order, math.ceil(len(in_order) / _FRAMES_AT_ONCE))
            pixels = torch.cat([self._decode(part) for part in parts])[torch.from_numpy(places)]
        else:
            pixels = self._decode(frames)
        return pixels.permute(0, 3, 1, 2) if self._is_channels_first else pixels

    def _decode(self, frames: Any) -> torch.Tensor:
        with _errors_of_torchcodec():
            pixels = self._reader.get_batch(frames)
        if self._gives_floats:
            pixels = pixels.to(torch.float32).div_(0xFFFF)
        for step in self._steps:
            pixels = step(pixels)
        return pixels

    def _frames(self, frames: Any) -> FrameBatch:
        starts, durations = self._starts[frames], self._seconds(self._lengths(frames))
        return FrameBatch(self._pixels(frames), *map(torch.from_numpy, (starts, durations)))


def _only_frame(batch: FrameBatch) -> Frame:
    return Frame(batch.data[0], batch.pts_seconds.item(), batch.duration_seconds.item())


def _check_choice(name: str, value: Any, choices: list[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{name} is one of {choices}, not {value!r}")


@contextlib.contextmanager
def _errors_of_torchcodec(out_of_range: type[Exception] = IndexError) -> Iterator[None]:
    try:
        yield
    except OutOfRangeError as error:
        raise out_of_range(str(error)) from error
    except Error as error:
        raise RuntimeError(str(error)) from error
