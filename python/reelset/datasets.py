"""Our reader inside a Hugging Face `datasets` pipeline.

    from reelset.datasets import Video

    dataset = dataset.cast_column("video", Video())

What such a dataset saves is a plain `Video` column, which opens without reelset.
"""

import functools

import datasets

from . import _datasets_hooks, _feature
from ._video import VideoReader

__all__ = ["Video"]


class Video(_datasets_hooks.Adapter, datasets.Video):  # type: ignore[misc]
    """`datasets.Video`, with cells that decode to `reelset.VideoReader`.

    `decode`, `id` and `stream_index` are honoured; the options for torchcodec are only kept.
    Frames can be encoded, and a pair keeps its bytes unless its path holds the same ones.
    """

    @property
    def _reelset_feature(self) -> _feature.Video:
        return _video_feature(self.decode, self.stream_index)


@functools.cache
def _video_feature(decode: bool, stream_index: int | None) -> _feature.Video:
    return _feature.Video(decode=decode, stream_index=stream_index)


_datasets_hooks.DECODED[VideoReader] = Video().encode_example
_datasets_hooks.install()
