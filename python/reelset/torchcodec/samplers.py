"""torchcodec's clip samplers. After the same `torch.manual_seed`, they choose the same clips.

Each gives a `FrameBatch` of (clips, frames, ...). Clips begin from `sampling_range_start` until
`sampling_range_end`, which by default leaves room for a whole clip. A clip that runs past the
video's end is completed as `policy` says: `"repeat_last"` repeats its last frame, `"wrap"` begins
the clip again, and `"error"` raises `ValueError`.
"""

from collections.abc import Callable
from typing import Any, Literal

import torch

from ._frames import FrameBatch
from .decoders import VideoDecoder, _check_choice

__all__ = [
    "clips_at_random_indices",
    "clips_at_random_timestamps",
    "clips_at_regular_indices",
    "clips_at_regular_timestamps",
]

Policy = Literal["repeat_last", "wrap", "error"]


def clips_at_random_indices(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    num_indices_between_frames: int = 1,
    sampling_range_start: int = 0,
    sampling_range_end: int | None = None,
    policy: Policy = "repeat_last",
) -> FrameBatch:
    """Clips that begin at random frames. A negative bound counts from the video's end."""
    _check_positive(num_clips=num_clips)
    offsets = _frame_offsets(num_frames_per_clip, num_indices_between_frames)
    first, end = _frame_range(decoder, offsets, sampling_range_start, sampling_range_end)
    starts = torch.randint(first, end, (num_clips,))
    return _clips(decoder.get_frames_at, starts, offsets, len(decoder), policy)


def clips_at_regular_indices(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    num_indices_between_frames: int = 1,
    sampling_range_start: int = 0,
    sampling_range_end: int | None = None,
    policy: Policy = "repeat_last",
) -> FrameBatch:
    """Clips that begin at evenly spread frames. A negative bound counts from the video's end."""
    _check_positive(num_clips=num_clips)
    offsets = _frame_offsets(num_frames_per_clip, num_indices_between_frames)
    first, end = _frame_range(decoder, offsets, sampling_range_start, sampling_range_end)
    starts = torch.linspace(first, end - 1, num_clips, dtype=torch.int32)
    return _clips(decoder.get_frames_at, starts, offsets, len(decoder), policy)


def clips_at_random_timestamps(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    seconds_between_frames: float | None = None,
    sampling_range_start: float | None = None,
    sampling_range_end: float | None = None,
    policy: Policy = "repeat_last",
) -> FrameBatch:
    """Clips that begin at random times. By default their frames follow at the mean rate."""
    _check_positive(num_clips=num_clips)
    offsets = _time_offsets(decoder, num_frames_per_clip, seconds_between_frames)
    first, end = _time_range(decoder, offsets, sampling_range_start, sampling_range_end)
    starts = first + (end - first) * torch.rand(num_clips, dtype=torch.float64)
    video_end = decoder.metadata.end_stream_seconds
    return _clips(decoder.get_frames_played_at, starts, offsets, video_end, policy)


def clips_at_regular_timestamps(
    decoder: VideoDecoder,
    *,
    seconds_between_clip_starts: float,
    num_frames_per_clip: int = 1,
    seconds_between_frames: float | None = None,
    sampling_range_start: float | None = None,
    sampling_range_end: float | None = None,
    policy: Policy = "repeat_last",
) -> FrameBatch:
    """Clips that begin at even intervals. By default their frames follow at the mean rate."""
    _check_positive(seconds_between_clip_starts=seconds_between_clip_starts)
    offsets = _time_offsets(decoder, num_frames_per_clip, seconds_between_frames)
    first, end = _time_range(decoder, offsets, sampling_range_start, sampling_range_end)
    starts = torch.arange(first, end, seconds_between_clip_starts, dtype=torch.float64)
    video_end = decoder.metadata.end_stream_seconds
    # Rounding can put the last start on the bound.
    return _clips(decoder.get_frames_played_at, starts[starts < end], offsets, video_end, policy)


def _check_positive(**values: float) -> None:
    for name, value in values.items():
        if not value > 0:
            raise ValueError(f"{name} must be above 0, not {value}")


def _frame_offsets(count: int, step: int) -> torch.Tensor:
    """How far each frame of a clip lies from its first."""
    _check_positive(num_frames_per_clip=count, num_indices_between_frames=step)
    return torch.arange(count) * step


def _time_offsets(decoder: VideoDecoder, count: int, step: float | None) -> torch.Tensor:
    if step is None:
        if not decoder.metadata.average_fps:
            raise ValueError("the video has no frame rate; give seconds_between_frames")
        step = 1 / decoder.metadata.average_fps
    _check_positive(num_frames_per_clip=count, seconds_between_frames=step)
    return torch.arange(count, dtype=torch.float64) * step


def _frame_range(
    decoder: VideoDecoder, offsets: torch.Tensor, first: int, end: int | None
) -> tuple[int, int]:
    """The frames at which a clip may begin."""
    count = len(decoder)
    if end is None:
        end = max(count - int(offsets[-1]), 1)
    first, end = (bound + count if bound < 0 else bound for bound in (first, end))
    return _not_empty(first, min(end, count))


def _time_range(
    decoder: VideoDecoder, offsets: torch.Tensor, first: float | None, end: float | None
) -> tuple[float, float]:
    """The times at which a clip may begin."""
    begin, video_end = decoder.metadata.begin_stream_seconds, decoder.metadata.end_stream_seconds
    if first is not None and first < begin:
        raise ValueError(f"sampling_range_start is {first} s, and the video begins at {begin} s")
    if end is None:
        end = video_end - float(offsets[-1])
    return _not_empty(begin if first is None else first, min(end, video_end))


def _not_empty(first: Any, end: Any) -> tuple[Any, Any]:
    if first >= end:
        raise ValueError(
            f"no clip can begin from {first} until {end}; ask for a shorter clip, or change "
            "sampling_range_start or sampling_range_end"
        )
    return first, end


def _clips(
    read: Callable[[torch.Tensor], FrameBatch],
    starts: torch.Tensor,
    offsets: torch.Tensor,
    video_end: float,
    policy: Policy,
) -> FrameBatch:
    """Decode all clips in one call. The arguments are all in frames, or all in seconds."""
    _check_choice("policy", policy, ["repeat_last", "wrap", "error"])
    wanted = starts[:, None] + offsets
    inside = (wanted < video_end).sum(dim=1, keepdim=True).clamp(min=1)
    if policy == "error" and inside.min() < len(offsets):
        raise ValueError("a clip runs past the video's end, and the policy is 'error'")
    places = torch.arange(len(offsets))
    places = places % inside if policy == "wrap" else torch.minimum(places, inside - 1)
    frames = read(wanted.gather(1, places).flatten())
    parts = (frames.data, frames.pts_seconds, frames.duration_seconds)
    return FrameBatch(*(part.unflatten(0, wanted.shape) for part in parts))
