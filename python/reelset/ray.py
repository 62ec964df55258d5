"""Building and reading on many machines, with Ray. Importing this module imports Ray.

`build` makes its plan in the driver, and runs each shard as a Ray task. `read` gives Ray Data the
numbers of the rows, and each task decodes the clips of its rows with a `ClipLoader`.

Every node needs reelset, and must see the source and the output at the same path or URL.
"""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import ray
import ray.data

import reelset

from . import _reelset
from ._build import BuildReport, Location, Settings, report_from
from ._dataset import Token, opening_of

__all__ = ["build", "read"]

_log = logging.getLogger("reelset")

# Tasks hold their rows' metadata, so only this many are made ahead of the cluster.
_TASKS_AHEAD = 2048
_OWN_COLUMNS = {"clip", "frame_indices", "timestamps", "mask", "row"}
_LEFT_TO_RAY = {"shuffle", "batch_size", "drop_last", "rank", "world_size", "output", "pairs"}


def _run_task(task: bytes, settings: Settings) -> reelset.Error | None:
    # Returned, because Ray would wrap a raised error in a type and a message of its own.
    try:
        _reelset.run_build_task(task, settings)
    except reelset.NetworkError:
        raise
    except reelset.Error as error:
        return error
    return None


def build(
    src: Location, out: Location, *, ray_options: Mapping[str, Any] | None = None, **options: Any
) -> BuildReport:
    """As `reelset.build`, with each shard written by a Ray task. The bytes are the same.

    This process makes the plan and publishes the result. Ray runs again the tasks of a lost worker,
    and after a lost driver the same call writes only the remaining shards.

    Args:
        src: As in `reelset.build`.
        out: A folder that all nodes share, or a prefix in an object store.
        ray_options: Options for each task, such as `num_cpus`, `resources` or `max_retries`.
        **options: Those of `reelset.build`. `threads` is for each task, and 1 by default.
    """
    settings = Settings(**options)
    defaults = {"num_cpus": settings.threads or 1, "retry_exceptions": [reelset.NetworkError]}
    run = ray.remote(_run_task).options(**{**defaults, **(ray_options or {})})
    planned = _reelset.PlannedBuild(src, out, settings)
    running: list[Any] = []

    def wait_until(max_running: int) -> None:
        while len(running) > max_running:
            done, running[:] = ray.wait(running)
            if error := ray.get(done[0]):
                raise error

    try:
        # A build that only finishes runs no task.
        rounds = [] if settings.finish else planned.rounds()
        first = 0
        for count in rounds:
            for index in range(first, first + count):
                running.append(run.remote(planned.task(index), settings))
                wait_until(_TASKS_AHEAD)
            wait_until(0)
            first += count
        return report_from(planned.finish())
    finally:
        for task in running:
            ray.cancel(task)
        planned.close()


def _free_name(column: str) -> str:
    return f"{column}_original" if column in _OWN_COLUMNS else column


def _columns_of(batch: reelset.Batch) -> dict[str, Any]:
    """A batch's values by the names of the output's columns, with one column for each camera."""
    fields: dict[str, Any] = {
        "clip": batch.clips,
        "frame_indices": batch.frame_indices,
        "timestamps": batch.timestamps,
        "mask": batch.mask,
    }
    columns = {_free_name(name): values for name, values in batch.columns.items()}
    for field, values in fields.items():
        if isinstance(values, Mapping):
            for camera, of_camera in values.items():
                columns[f"{camera}_{field}"] = of_camera
        else:
            columns[field] = values
    return columns


def _clips_of(
    item: Mapping[str, Any], dataset: reelset.Dataset, skip: bool, options: Mapping[str, Any]
) -> Iterator[dict[str, Any]]:
    """The output rows for one row of the dataset, whose number Ray gives as `item["id"]`."""
    row = int(item["id"])
    # A seed for each row makes its random window independent of how Ray cuts the work.
    seed = (options["seed"] * 0x9E3779B97F4A7C15 + row) % 2**63
    one_row = dataset.select([row])
    loader = reelset.ClipLoader(
        one_row, shuffle=False, **{"threads": 1, "fetchers": 1, **options, "seed": seed}
    )
    try:
        batches = list(loader)
    except reelset.Error as error:
        # The loader counted within its one row.
        message = str(error).replace("(row 0 of this view)", f"(row {row} of this view)", 1)
        error.args = (message.replace(f"row {row} (row {row} of this view)", f"row {row}", 1),)
        error.row = row
        # A bug in reelset is a bare `Error`. Like a failed network or disk, it is no bad row.
        is_no_bad_row = isinstance(error, reelset.NetworkError | reelset.StorageError)
        if not skip or is_no_bad_row or type(error) is reelset.Error:
            raise
        _log.warning("left out row %d: %s", row, error)
        return
    for batch in batches:
        columns = _columns_of(batch)
        for index in range(len(batch.rows)):
            yield {name: values[index] for name, values in columns.items()} | {"row": row}


def read(
    src: Location | reelset.Dataset,
    *,
    split: str | None = None,
    name: str | None = None,
    revision: str | None = None,
    token: Token = None,
    token_per_repo_id: Mapping[str, Token] | None = None,
    allow: Location | Iterable[Location] = (),
    seed: int = 0,
    on_error: Literal["raise", "skip"] = "raise",
    rows_per_task: int = 64,
    ray_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """A lazy `ray.data.Dataset` with one row for each clip. Ray's tasks fetch and decode them.

    Its columns are `clip`, `frame_indices`, `timestamps`, `mask`, `row` (the row of `src`), and
    those that `columns=` names. With several cameras, the first four get each camera's name
    before them, as in `left_clip`. A column of `src` with one of these names gets `_original`.

    Args:
        src: A dataset, or its path or URL.
        split: As in `reelset.open`, and so are `name`, `revision`, the tokens and `allow`.
        seed: Decides the random windows and crops, together with each row's number.
        on_error: `"skip"` leaves out the rows that cannot be decoded, and logs each on its worker.
        rows_per_task: How many rows one task decodes.
        ray_options: Further arguments of Ray's `flat_map`, such as `num_cpus`.
        **options: How `reelset.ClipLoader` should sample, such as `frames`, `stride`, `size`,
            `column` and `columns`. Order, batches and ranks are left to Ray.
    """
    if on_error not in ("raise", "skip") or rows_per_task < 1:
        raise reelset.InvalidError('on_error is "raise" or "skip", and rows_per_task at least 1')
    if misplaced := options.keys() & _LEFT_TO_RAY:
        raise reelset.InvalidError(f"read takes no {min(misplaced)}: Ray Data orders and batches")
    opening = opening_of(src, split, name, revision, token, token_per_repo_id, allow)
    if not isinstance(src, reelset.Dataset):
        src = _reelset.open_dataset(src, *opening, None)
    # A mistake in the options shows here, and not as a bad row on every worker.
    reelset.ClipLoader(src, **options)
    arguments = {"dataset": src, "skip": on_error == "skip", "options": {**options, "seed": seed}}
    tasks = max(1, math.ceil(len(src) / rows_per_task))
    rows = ray.data.range(len(src), override_num_blocks=tasks)
    return rows.flat_map(_clips_of, fn_kwargs=arguments, **(ray_options or {}))
