"""A stand-in for the video decoder of torchcodec. It needs torch, and not torchcodec.

    from reelset.torchcodec import VideoDecoder

The modules have torchcodec's names too, so `reelset.torchcodec.decoders` also works.
"""

from . import decoders, samplers, transforms
from ._frames import Frame, FrameBatch
from ._metadata import VideoStreamMetadata
from .decoders import VideoDecoder

__all__ = [
    "Frame",
    "FrameBatch",
    "VideoDecoder",
    "VideoStreamMetadata",
    "decoders",
    "samplers",
    "transforms",
]
