"""Reading and writing single videos.

The reader and the writer come from the extension. The records of their metadata are dataclasses.
"""

import json
from dataclasses import dataclass
from typing import Any

from ._reelset import VideoReader, VideoWriter

__all__ = ["SampledClip", "StreamInfo", "VideoMetadata", "VideoReader", "VideoWriter"]


@dataclass(frozen=True, kw_only=True)
class StreamInfo:
    """One stream of a container."""

    index: int
    kind: str
    """`video`, `cover`, `audio`, `subtitle`, `attachment` or `data`."""
    codec: str
    default: bool
    width: int | None
    height: int | None


@dataclass(frozen=True, kw_only=True)
class VideoMetadata:
    """What a video is, apart from its pictures. Names of codecs and colour tags are FFmpeg's."""

    width: int
    """Of the first frame, after any crop, rotation and `square_pixels`. Likewise `height`."""
    height: int
    frame_rate: float
    """The mean number of frames a second."""
    duration: float
    start_time: float
    """The container's time of the first frame, from which all other times count."""
    codec: str
    container: str
    pixel_format: str
    rotation: int
    """Degrees clockwise by which frames are turned, after any mirroring left to right."""
    mirrored: bool
    sample_aspect_ratio: float
    """The file's own, like the tags below, whatever `square_pixels` and `tone_map` make of them."""
    interlaced: bool
    color_matrix: str | None
    full_range: bool
    color_transfer: str | None
    color_primaries: str | None
    stream: int
    """The index of the stream that is read."""
    streams: tuple[StreamInfo, ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class SampledClip:
    """What `VideoReader.sample` gives."""

    frames: Any
    """(frames, height, width, channels), as an array of the reader's framework."""
    frame_indices: Any
    """Each frame's number."""
    timestamps: Any
    """When each frame begins, in seconds from the video's first."""

    def __len__(self) -> int:
        return len(self.timestamps)

    def __repr__(self) -> str:
        return f"<reelset.SampledClip: frames {tuple(self.frames.shape)}>"


def parse_metadata(text: str) -> VideoMetadata:
    """The record for the JSON form of the library's `VideoMetadata`."""
    facts = json.loads(text)
    facts["streams"] = tuple(StreamInfo(**stream) for stream in facts["streams"])
    return VideoMetadata(**facts)
