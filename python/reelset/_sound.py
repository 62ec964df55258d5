"""Reading single tracks of sound.

The reader comes from the extension. The record of its metadata is a dataclass.
"""

import json
from dataclasses import dataclass

from ._reelset import AudioReader
from ._video import StreamInfo

__all__ = ["AudioMetadata", "AudioReader"]


@dataclass(frozen=True, kw_only=True)
class AudioMetadata:
    """What a reader gives, and what its file holds. Names of codecs and containers are FFmpeg's."""

    sample_rate: int
    """As the reader gives it. Likewise `channels` and `duration`."""
    channels: int
    duration: float
    start_time: float
    """The container's time of sample 0, from which all other times count."""
    source_sample_rate: int
    """As it is stored. Likewise `source_channels`."""
    source_channels: int
    codec: str
    container: str
    stream: int
    """The index of the stream that is read."""
    streams: tuple[StreamInfo, ...]


def parse_metadata(text: str) -> AudioMetadata:
    """The record for the JSON form of the library's `AudioMetadata`."""
    facts = json.loads(text)
    facts["streams"] = tuple(StreamInfo(**stream) for stream in facts["streams"])
    return AudioMetadata(**facts)
