"""A video's metadata under torchcodec's names.

The fields that end in `from_header` repeat what the container claims, and so does `bit_rate`. The
others come from the index and the first picture, so they are right even where the header is not.
"""

import json
from dataclasses import dataclass, fields
from fractions import Fraction

from .._reelset import stream_header
from .._video import VideoReader


@dataclass(repr=False)
class VideoStreamMetadata:
    """The stream that a decoder reads. Times are on the container's clock."""

    duration_seconds_from_header: float | None
    begin_stream_seconds_from_header: float | None
    bit_rate: float
    codec: str
    time_base: Fraction
    stream_index: int
    media_type: str
    width: int
    """After rotation, and before any transform. Likewise `height`."""
    height: int
    num_frames_from_header: int | None
    average_fps_from_header: float | None
    pixel_aspect_ratio: Fraction
    rotation: float | None
    """Degrees anticlockwise, from -180 to 90, or `None` if frames are not turned."""
    color_primaries: str | None
    color_space: str | None
    color_transfer_characteristic: str | None
    pixel_format: str
    begin_stream_seconds_from_content: float
    end_stream_seconds_from_content: float
    num_frames_from_content: int
    duration_seconds: float
    begin_stream_seconds: float
    end_stream_seconds: float
    num_frames: int
    average_fps: float | None

    def __repr__(self) -> str:
        lines = (f"  {field.name}: {getattr(self, field.name)}\n" for field in fields(self))
        return f"{type(self).__name__}:\n{''.join(lines)}"


def read_metadata(
    reader: VideoReader, time_base: tuple[int, int], begin: float, end: float
) -> VideoStreamMetadata:
    """The metadata of a reader whose frames last from `begin` until `end` seconds."""
    shown = reader.metadata
    header = json.loads(stream_header(reader))
    return VideoStreamMetadata(
        duration_seconds_from_header=header["duration"],
        begin_stream_seconds_from_header=header["start"],
        bit_rate=header["bit_rate"],
        codec=shown.codec,
        time_base=Fraction(*time_base),
        stream_index=shown.stream,
        media_type="video",
        width=shown.width,
        height=shown.height,
        num_frames_from_header=header["frames"],
        average_fps_from_header=header["base_rate"],
        pixel_aspect_ratio=Fraction(*header["sample_aspect_ratio"]),
        rotation={90: -90.0, 180: -180.0, 270: 90.0}.get(shown.rotation),
        color_primaries=shown.color_primaries,
        color_space=shown.color_matrix,
        color_transfer_characteristic=shown.color_transfer,
        pixel_format=shown.pixel_format,
        begin_stream_seconds_from_content=begin,
        end_stream_seconds_from_content=end,
        num_frames_from_content=len(reader),
        duration_seconds=end - begin,
        begin_stream_seconds=begin,
        end_stream_seconds=end,
        num_frames=len(reader),
        average_fps=len(reader) / (end - begin) if end > begin else header["base_rate"],
    )
