"""Looking at a dataset, and checking it."""

import html
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ._errors import Error
from ._reelset import Preview, make_preview, verify_splits

if TYPE_CHECKING:
    from ._dataset import Dataset
    from ._video import VideoReader

__all__ = ["Preview", "VerifyReport", "preview", "verify"]


def preview(
    source: "Dataset | VideoReader | str | os.PathLike[str]",
    *,
    rows: int = 20,
    spread: bool = False,
    frames: int | None = None,
    height: int = 120,
    split: str | None = None,
    name: str | None = None,
    revision: str | None = None,
    token: str | bool | None = None,
) -> Preview:
    """Draw a dataset or one video. A cell that does not decode is shown as its error.

    Args:
        source: A dataset, a reader, or the path or URL of either.
        rows: How many rows to show.
        spread: Take the rows evenly from the whole dataset, not from its start.
        frames: Frames of each video; by default 4, or 16 for a single video.
        height: The height of a thumbnail in pixels.
        split, name, revision, token: As for `open`.
    """
    return make_preview(source, (split, name, revision, token), rows, spread, frames, height)


def notebook_html(source: "Dataset | VideoReader") -> str:
    """How a dataset or a reader draws itself: a small preview, or why there is none."""
    try:
        return preview(source, rows=5, frames=6, height=72)._repr_html_()
    except Error as error:
        return f"<pre>{html.escape(str(error))}</pre>"


@dataclass(frozen=True)
class VerifyReport:
    """What `verify` found. It is true if nothing is bad.

    Attributes:
        rows: The rows that were checked.
        cells: The files that were met, bad ones included.
        undecoded: The files that could be read, but that reelset has no decoder for.
        bad: For each bad value, its split and its error, which knows the `row` and `column`.
            The split is `None` for a dataset that was open already.
    """

    rows: int
    cells: int
    undecoded: int
    bad: list[tuple[str | None, Error]]

    def __bool__(self) -> bool:
        return not self.bad


def verify(
    source: "Dataset | str | os.PathLike[str]",
    *,
    threads: int | None = None,
    split: str | None = None,
    name: str | None = None,
    revision: str | None = None,
    token: str | bool | None = None,
) -> VerifyReport:
    """Read every value, compare the stored checksums, and decode every frame, image and array.

    Bad data goes into the report. A network failure says nothing about the data, so it is raised.

    Args:
        source: A dataset, or the path or URL of one. Without `split`, all its splits are checked.
        threads: How many rows to check at once; by default one a core.
        split, name, revision, token: As for `open`.
    """
    found = verify_splits(source, (split, name, revision, token), threads)
    return VerifyReport(
        rows=sum(part[1] for part in found),
        cells=sum(part[2] for part in found),
        undecoded=sum(part[3] for part in found),
        bad=[(part[0], error) for part in found for error in part[4]],
    )
