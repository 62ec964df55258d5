"""Making a dataset from videos and their metadata.

The extension does the work and checks the arguments. They travel to it as one `Settings`, which
`reelset.ray` also sends to its workers, and the report comes back as JSON.
"""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Literal

from . import _reelset
from ._tables import table_options

__all__ = ["BuildReport", "SkippedFile", "build"]

Location = str | PathLike[str]
_log = logging.getLogger("reelset")


@dataclass(frozen=True, kw_only=True)
class SkippedFile:
    """A file that was left out, with its row if it had one."""

    file: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class BuildReport:
    """The outcome of a build, or of one part of it."""

    splits: dict[str, int]
    """The rows of each split. Empty after a part, which publishes nothing."""
    shards: int
    reused_shards: int
    """How many shards an earlier run or another process had already written."""
    bytes: int
    """The size of the shards."""
    skipped: list[SkippedFile]
    """The rows and files that are not in the dataset."""
    notes: list[str]
    """Guesses about the metadata, links, files with no row. Each is also logged as a warning."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keyword arguments of `build`, in a form that can be sent to another process."""

    link: bool = False
    share: bool = False
    shard_size: int | str = "500MB"
    max_cell_size: int | str | None = None
    details: bool = False
    on_error: str = "raise"
    strict: bool = True
    overwrite: bool = False
    append: bool = False
    split: str | None = None
    name: str | None = None
    column_types: Mapping[str, str] | None = None
    encoding: str | None = None
    root: Location | None = None
    header: str | Sequence[str] | None = None
    file_name: str | None = None
    split_column: str | None = None
    start: str | None = None
    end: str | None = None
    cut: bool = False
    episodes: bool = False
    preset: str | None = None
    short_side: int | None = None
    quality: int | None = None
    keep_audio: bool = False
    tone_map: bool = False
    square_pixels: bool = False
    part: tuple[int, int] | None = None
    finish: bool = False
    threads: int | None = None
    token: str | bool | None = field(default=None, repr=False)
    allow: Location | Sequence[Location] = ()

    @property
    def tables(self) -> dict[str, Any]:
        """The arguments about tables. The root stays as given, so the command has the same job."""
        return table_options(
            root=self.root,
            header=self.header,
            file_name=self.file_name,
            split_column=self.split_column,
            column_types=self.column_types,
            encoding=self.encoding,
            keeps_relative_root=True,
        )


def report_from(text: str) -> BuildReport:
    """Read the extension's report, and log its notes."""
    fields = json.loads(text)
    fields["splits"] = dict(fields["splits"])
    fields["skipped"] = [SkippedFile(**skipped) for skipped in fields["skipped"]]
    for note in fields["notes"]:
        _log.warning("%s", note)
    return BuildReport(**fields)


def build(
    src: Location,
    out: Location,
    *,
    link: bool = False,
    share: bool = False,
    shard_size: int | str = "500MB",
    max_cell_size: int | str | None = None,
    details: bool = False,
    on_error: Literal["raise", "skip"] = "raise",
    strict: bool = True,
    overwrite: bool = False,
    append: bool = False,
    split: str | None = None,
    name: str | None = None,
    column_types: Mapping[str, str] | None = None,
    encoding: str | None = None,
    root: Location | None = None,
    header: str | Sequence[str] | None = None,
    file_name: str | None = None,
    split_column: str | None = None,
    start: str | None = None,
    end: str | None = None,
    cut: bool = False,
    episodes: bool = False,
    preset: Literal["train"] | None = None,
    short_side: int | None = None,
    quality: int | None = None,
    keep_audio: bool = False,
    tone_map: bool = False,
    square_pixels: bool = False,
    part: tuple[int, int] | None = None,
    finish: bool = False,
    threads: int | None = None,
    token: str | bool | None = None,
    allow: Location | Sequence[Location] = (),
) -> BuildReport:
    """Make a dataset from videos or sound, and their metadata.

    The dataset appears only when it is whole. After any interruption the same call writes the
    remaining shards, and gives the bytes that an unbroken run would have.

    Args:
        src: A folder, a metadata file, a zip or tar, a pattern such as `s-{000..099}.tar`, or
            another dataset, as a path or a URL.
        out: A folder, or a prefix in an object store.
        link: Store each file's path, relative to `out`, in place of its bytes.
        share: Store each file once in `out/files`, however many rows hold it or link to it.
        shard_size: How much of the source goes into one shard.
        max_cell_size: Store larger files beside the shards. The default is nearly 2 GiB.
        details: Add each video's duration, frames, width, height, codec and bytes as columns.
        on_error: `"skip"` leaves out rows whose files are missing or broken, and lists them.
        strict: `False` keeps videos that are cut short or damaged, and a note counts them. The
            dataset's columns of videos then open their cells with `strict=False`.
        overwrite: Replace a dataset in `out`, once the new one is whole. With `split`, replace only
            that split.
        append: Add shards to a dataset in `out`.
        split: Put every row in this split. Of a dataset, take this split alone.
        name: The config of a source that is a dataset.
        column_types: Types for metadata columns, in place of inferred ones: `text`, `int`,
            `float`, `bool`, `class`, `seconds`, `json`, `video`, `audio`, `image`, `array` or
            `parameters`.
        encoding: The encoding of text files with no byte order mark, such as `shift_jis`.
        root: The folder that a table's file names start from, in place of the table's own.
        header: The columns of a table that has no header, such as `["file_name", "label"]`.
        file_name: Makes each row's file name from its columns, such as `"{id}_{start:06}.mp4"`.
        split_column: Put each row in the split that this column names.
        start, end: The columns with the times of the segment that each row stands for. The dataset
            records them, so that the loader and the commands take that segment.
        cut: Store each segment as a file of its own, without re-encoding.
        episodes: Make a row of each episode of a LeRobot dataset, with its cameras as exact cuts
            and its other columns as arrays.
        preset: `"train"` re-encodes each video for fast random access. This is lossy.
        short_side: With a preset, shrink larger videos to this short side. The default is 256.
        quality: With a preset, x264's constant rate factor. The default is 23; lower is better.
        keep_audio: With a preset, keep the sound.
        tone_map: With a preset, turn HLG and PQ video into SDR BT.709.
        square_pixels: With a preset, apply each video's sample aspect ratio.
        part: `(i, n)` writes only the i-th of n shares of the shards, and publishes nothing.
        finish: Only publish what the parts wrote, and fail if a shard is missing.
        threads: How many threads to work on. They never change the result.
        token: The token for the Hub; `True` for the stored one, `False` for none.
        allow: Places outside the source whose files it may copy.
    """
    # The arguments are the only local names so far.
    settings = {key: value for key, value in locals().items() if key not in ("src", "out")}
    return report_from(_reelset.build_dataset(src, out, Settings(**settings)))
