"""Clips as the inputs of a video processor of transformers. It needs neither that nor torch.

A processor takes a frame's time to be its number over the video's frame rate. That holds only at a
constant rate, so any other clip is described as one of 1,000 frames a second, whose numbers are the
true times in milliseconds.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ._batch import Batch, TimedClips
from ._errors import InvalidError
from ._video import SampledClip

__all__ = ["inputs"]

_MILLISECOND = 1e-3


def inputs(clips: SampledClip | Batch | Iterable[Any], *, processor: Any = None) -> dict[str, Any]:
    """The keyword arguments that give a processor these clips, with their true times.

    The processor then neither samples nor resizes. With no clip the result is empty, so that a
    batch of text alone takes the same call.

    Args:
        clips: What `reader.sample()` gives, a `ClipLoader`'s batch, or lists of those, in the order
            in which the text names the videos.
        processor: The one that gets the result. The clips' sizes are then checked against its
            patches. Give it whenever the call has images too, or they are not resized either.
    """
    found = list(_each_clip(clips))
    if not found:
        return {}
    metadata = [_metadata(clip) for clip in found]
    _check_patches(metadata, getattr(processor, "video_processor", processor))
    videos = _channels_first([clip.frames for clip in found])
    options = {"video_metadata": metadata, "do_sample_frames": False, "do_resize": False}
    if hasattr(processor, "video_processor"):
        # A model's processor hands a plain `do_resize` to its image processor too.
        return {"videos": videos, "videos_kwargs": options}
    return {"videos": videos, **options}


def _channels_first(videos: list[Any]) -> list[Any]:
    """A processor would reorder the values itself, but torch takes three times as long as NumPy.

    It takes the first video's layout for that of all, so all are reordered or none.
    """
    if all(isinstance(frames, np.ndarray) and frames.shape[3] == 3 for frames in videos):
        return [np.ascontiguousarray(frames.transpose(0, 3, 1, 2)) for frames in videos]
    return videos


def _check_patches(metadata: list[dict[str, Any]], video_processor: Any) -> None:
    """A processor that cuts frames into squares of patches fails obscurely on any other size."""
    patch, merged = (getattr(video_processor, name, None) for name in ("patch_size", "merge_size"))
    if not isinstance(patch, int) or not isinstance(merged, int):
        return
    side = patch * merged
    for clip in metadata:
        if clip["height"] % side or clip["width"] % side:
            raise InvalidError(
                f"{type(video_processor).__name__} takes sides that are multiples of {side}, and a "
                f"clip is {clip['width']}x{clip['height']}; sample with size_multiple={side}"
            )


def _each_clip(clips: Any) -> Iterator[SampledClip]:
    if isinstance(clips, SampledClip):
        yield clips
    elif isinstance(clips, Batch):
        if isinstance(clips.clips, dict | None):
            raise InvalidError("inputs takes the batch of a loader with one video column")
        yield from _with_times(clips.clips, clips.frame_indices, clips.timestamps)
    elif isinstance(clips, TimedClips):
        yield from _with_times(clips, clips.frame_indices, clips.timestamps)
    elif isinstance(clips, Iterable) and not _is_one_thing(clips):
        for item in clips:
            yield from _each_clip(item)
    else:
        raise TypeError(
            "inputs needs the frames' times, so it takes what reader.sample() gives or a "
            f"ClipLoader's batch, not {type(clips).__name__}"
        )


def _is_one_thing(value: object) -> bool:
    """Whether this is text, an array or a reader, whose items are no clips."""
    return isinstance(value, str | bytes) or hasattr(value, "shape") or hasattr(value, "sample")


def _with_times(clips: Any, frame_indices: Any, timestamps: Any) -> Iterator[SampledClip]:
    """The clips in a batch's nested lists, or along its first axis."""
    if isinstance(clips, list) or len(clips.shape) > 4:
        for parts in zip(clips, frame_indices, timestamps, strict=True):
            yield from _with_times(*parts)
    else:
        yield SampledClip(frames=clips, frame_indices=frame_indices, timestamps=timestamps)


def _metadata(clip: SampledClip) -> dict[str, Any]:
    """The fields of transformers' `VideoMetadata`."""
    indices, times = np.array(clip.frame_indices.tolist()), np.array(clip.timestamps.tolist())
    height, width = _frame_size(clip.frames, len(times))
    steps, seconds = int(indices[-1] - indices[0]), float(times[-1] - times[0])
    # A clip that shows one frame says nothing of the rate, and counts as a second.
    rate = steps / seconds if steps > 0 and seconds > 0 else 1.0
    # Processors divide the clip's frames by this, to learn the rate that it was sampled at.
    duration = (max(steps, 0) + 1) / rate
    if np.abs(indices / rate - times).max() > _MILLISECOND / 2:
        rate, indices = 1 / _MILLISECOND, np.rint(times / _MILLISECOND).astype(np.int64)
    return {
        "fps": rate,
        "frames_indices": indices.tolist(),
        "total_num_frames": max(round(duration * rate), 1),
        "duration": duration,
        "height": height,
        "width": width,
        "video_backend": "reelset",
    }


def _frame_size(frames: Any, count: int) -> tuple[int, int]:
    if "uint8" not in str(frames.dtype):
        raise InvalidError(
            f"a processor scales and normalises by itself, so it takes uint8, not {frames.dtype}"
        )
    first, *rest = map(int, frames.shape)
    if first == count and rest[2] in (1, 3):
        return rest[0], rest[1]
    if first == count and rest[0] in (1, 3):
        return rest[1], rest[2]
    raise InvalidError("a processor takes the layout NTHWC or NTCHW")
