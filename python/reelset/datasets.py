"""Our reader inside a Hugging Face `datasets` pipeline.

    from reelset.datasets import Video

    dataset = dataset.cast_column("video", Video())

What such a dataset saves is a plain `Video` column, which opens without reelset.
"""

import dataclasses
import functools
from typing import Any

import datasets

from . import _datasets_hooks, _feature
from ._video import VideoReader

__all__ = ["Video"]


@dataclasses.dataclass(kw_only=True, eq=False)
class Video(_datasets_hooks.Adapter, datasets.Video):  # type: ignore[misc]
    """`datasets.Video`, with cells that decode to `reelset.VideoReader`.

    `decode`, `id` and `stream_index` are honoured; the options for torchcodec are only kept.
    Frames can be encoded, and a pair keeps its bytes unless its path holds the same ones.
    `strict`, `tone_map` and `square_pixels` are those of `reelset.Video`. They are saved with the
    column, where `reelset.open` finds them and `datasets` passes them over.
    """

    strict: bool = True
    tone_map: bool = False
    square_pixels: bool = False

    @property
    def _reelset_feature(self) -> _feature.Video:
        return _video_feature(
            decode=self.decode,
            stream_index=self.stream_index,
            strict=self.strict,
            tone_map=self.tone_map,
            square_pixels=self.square_pixels,
        )


@functools.cache
def _video_feature(**options: Any) -> _feature.Video:
    return _feature.Video(**options)


_datasets_hooks.DECODED[VideoReader] = Video().encode_example
_datasets_hooks.install()
