"""Checking a dataset. The extension checks each split, and `verify` joins their reports."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ._dataset import Dataset, Location, Token, opening_of
from ._errors import Error
from ._reelset import verify_splits

__all__ = ["VerifyReport", "verify"]


@dataclass(frozen=True, kw_only=True)
class VerifyReport:
    """What `verify` found. It is true if nothing is bad.

    Attributes:
        rows: The rows that were checked.
        cells: The files that were met, bad ones included.
        undecoded: The files that could be read, but that reelset has no decoder for.
        bad: An error for each bad value, which knows its `split`, `row` and `column`.
            The split is `None` for a dataset that was open already. A damaged shard
            or manifest has an error with a `file`, and no row or column.
        unchecked: What could not be compared with a checksum, or lies outside the view,
            a sentence for each kind.
    """

    rows: int
    cells: int
    undecoded: int
    bad: list[Error]
    unchecked: list[str] = field(default_factory=list, compare=False)

    def __bool__(self) -> bool:
        return not self.bad


def verify(
    src: Dataset | Location,
    *,
    threads: int | None = None,
    tolerance: float | None = None,
    split: str | None = None,
    name: str | None = None,
    revision: str | None = None,
    token: Token = None,
    token_per_repo_id: Mapping[str, Token] | None = None,
    allow: Location | Iterable[Location] = (),
) -> VerifyReport:
    """Compare every stored byte with its checksum, and decode every frame, image and array.

    Bad data goes into the report. A network failure says nothing about the data, so it is raised.

    Args:
        src: A dataset, or the path or URL of one. Without `split`, all its splits are checked.
        threads: How many rows to check at once; by default one a core.
        tolerance: How many seconds a frame of a LeRobot dataset may lie from its step; by
            default 0.0001. Those frames are looked up by their times, and not decoded.
        split, name, revision, token, token_per_repo_id, allow: As for `open`.
    """
    opening = opening_of(src, split, name, revision, token, token_per_repo_id, allow)
    rows = cells = undecoded = 0
    bad: list[Error] = []
    unchecked: list[str] = []
    for report in verify_splits(src, opening, threads, tolerance):
        split_name, split_rows, split_cells, split_undecoded, errors, gaps = report
        rows += split_rows
        cells += split_cells
        undecoded += split_undecoded
        unchecked += gaps
        for error in errors:
            error.split = split_name
            bad.append(error)
    return VerifyReport(rows=rows, cells=cells, undecoded=undecoded, bad=bad, unchecked=unchecked)
