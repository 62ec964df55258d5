"""A stand-in for the video reader of decord. It does not need decord.

from reelset.decord import VideoReader, bridge, cpu
"""

from .._stand_in import refused
from . import bridge, logging, ndarray
from . import ndarray as nd
from .ndarray import cpu, gpu
from .video_reader import DECORDError, DECORDLimitReachedError, VideoReader

__all__ = [
    "DECORDError",
    "DECORDLimitReachedError",
    "VideoReader",
    "bridge",
    "cpu",
    "gpu",
    "logging",
    "nd",
    "ndarray",
]

VideoLoader = refused("VideoLoader", "use reelset.ClipLoader")
AudioReader = refused("stand-in for decord's AudioReader", "use reelset.AudioReader")
AVReader = refused("AVReader", "use reelset.VideoReader and its audio method")
