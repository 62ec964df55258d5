"""The arguments of `open` and `build` that say how tables and sidecar files are read."""

import os
from collections.abc import Mapping, Sequence
from typing import Any


def table_options(
    *,
    root: str | os.PathLike[str] | None = None,
    header: str | Sequence[str] | None = None,
    file_name: str | None = None,
    split_column: str | None = None,
    column_types: Mapping[str, str] | None = None,
    encoding: str | None = None,
    keeps_relative_root: bool = False,
) -> dict[str, Any]:
    """Those that are set, as a dict that the extension takes and a pickle may hold.

    A local `root` is made absolute, so that a pickle means the same in any working folder.
    """
    if root is not None:
        root = os.fspath(root)
        if "://" not in root and not keeps_relative_root:
            root = os.path.join(os.getcwd(), root)
    if header is not None:
        header = header.split(",") if isinstance(header, str) else list(header)
    options = {
        "root": root,
        "header": header,
        "file_name": file_name,
        "split_column": split_column,
        "column_types": dict(column_types) if column_types else None,
        "encoding": encoding,
    }
    return {name: value for name, value in options.items() if value is not None}
