"""Our readers inside a Hugging Face `datasets` pipeline.

    from reelset.datasets import Video

    dataset = dataset.cast_column("video", Video())

What such a dataset saves is a plain `Video` or `Audio` column, which opens without reelset.
"""

import dataclasses
import functools
from typing import Any, Literal

import datasets

from . import _datasets_hooks, _feature
from ._errors import InvalidError
from ._sound import AudioReader
from ._stand_in import StandIn
from ._video import VideoReader

__all__ = ["Audio", "Video"]


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class Video(_datasets_hooks.Adapter, datasets.Video):  # type: ignore[misc]
    """`datasets.Video`, with cells that decode to `reelset.VideoReader`.

    `decode`, `id` and `stream_index` are honoured. With `api="torchcodec"`, cells decode to
    `reelset.torchcodec.VideoDecoder`, which honours the other options of `datasets.Video` too.
    Frames can be encoded, and a pair keeps its bytes unless its path holds the same ones.
    `strict`, `tone_map` and `square_pixels` are those of `reelset.Video`. They are saved with the
    column, where `reelset.open` finds them and `datasets` passes them over.
    """

    strict: bool = True
    tone_map: bool = False
    square_pixels: bool = False
    # It is no field, since `datasets` writes those to its files.
    api: dataclasses.InitVar[Literal["reelset", "torchcodec"]] = "reelset"

    def __post_init__(self, api: str) -> None:
        if api not in ("reelset", "torchcodec"):
            raise InvalidError(f"api is 'reelset' or 'torchcodec', not {api!r}")
        self.__dict__["api"] = api

    def __repr__(self) -> str:
        fields = [field.name for field in dataclasses.fields(self) if field.repr]
        options = (f"{name}={getattr(self, name)!r}" for name in [*fields, "api"])
        return f"Video({', '.join(options)})"

    def decode_example(self, value: Any, token_per_repo_id: Any = None) -> Any:
        """Open a pair or a path. As in `datasets`, what is decoded already is given back."""
        reader = super().decode_example(value, token_per_repo_id)
        if vars(self).get("api") != "torchcodec" or reader is value:
            return reader
        from .torchcodec import VideoDecoder

        decoder = VideoDecoder(
            reader,
            dimension_order=self.dimension_order,
            num_ffmpeg_threads=self.num_ffmpeg_threads,
            device=self.device,
            seek_mode=self.seek_mode,
        )
        decoder._more_metadata["path"] = value.get("path") if isinstance(value, dict) else value
        return decoder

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


class Audio(_datasets_hooks.Adapter, datasets.Audio):  # type: ignore[misc]
    """`datasets.Audio`, with cells that decode to `reelset.AudioCell` without torchcodec."""

    @property
    def _reelset_feature(self) -> _feature.Audio:
        return _audio_feature(
            sampling_rate=self.sampling_rate,
            decode=self.decode,
            # `datasets` has had this option since 4.4.
            num_channels=getattr(self, "num_channels", None),
            stream_index=self.stream_index,
        )


@functools.cache
def _audio_feature(**options: Any) -> _feature.Audio:
    return _feature.Audio(**options)


_datasets_hooks.DECODED[AudioReader] = Audio().encode_example
_datasets_hooks.DECODED[_feature.AudioCell] = Audio().encode_example
_datasets_hooks.DECODED[VideoReader] = Video().encode_example
_datasets_hooks.DECODED[StandIn] = Video().encode_example
_datasets_hooks.install()
