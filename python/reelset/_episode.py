"""An episode of a LeRobot dataset."""

from dataclasses import dataclass

__all__ = ["Episode"]


@dataclass(frozen=True)
class Episode:
    """One run of a robot. `Dataset.episodes` lists them, and `ds.select(episode.rows)` reads one.

    Attributes:
        index: Its number, which its rows have as `episode_index`.
        rows: Its rows in the dataset.
        tasks: The tasks that the dataset lists for it.
    """

    index: int
    rows: range
    tasks: tuple[str, ...]


def episode_of(index: int, start: int, stop: int, tasks: list[str]) -> Episode:
    return Episode(index, range(start, stop), tuple(tasks))
