"""The library's log records, as Python's warnings and `logging` records.

A warning goes to `warnings.warn`. Every other record goes to a child of the `reelset` logger that
is named after its layer, such as `reelset.video`. `REELSET_LOG` sets that logger's level and gives
it a handler on stderr, which leaves a record to the program's own handler if that prints it.
"""

import logging
import os
import sys
import warnings

from . import _reelset
from ._errors import InvalidError

_LEVELS = {
    "off": logging.CRITICAL + 1,
    "error": logging.ERROR,
    "warn": logging.WARNING,
    "info": logging.INFO,
    "debug": logging.DEBUG,
    "trace": logging.DEBUG,
}
_PACKAGE = os.path.dirname(__file__) + os.sep


def emit(records: list[tuple[str, str, str]]) -> None:
    """Pass on records, each a level, a layer and a message."""
    for level, layer, message in records:
        if level == "WARN":
            _warn(message)
        else:
            logging.getLogger(f"reelset.{layer}").log(_LEVELS[level.lower()], "%s", message)


def _warn(message: str) -> None:
    """Warn at the user's own line, also if that line has had the same warning before.

    Python shows a repeated warning once, but each epoch that skips rows must be heard.
    """
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    module = frame.f_globals.get("__name__", "<string>")
    warnings.warn_explicit(message, UserWarning, frame.f_code.co_filename, frame.f_lineno, module)


def _is_not_printed_by_root(record: logging.LogRecord) -> bool:
    """Whether no handler such as that of `logging.basicConfig` is going to print the record."""
    if not logging.getLogger("reelset").propagate:
        return True
    for handler in logging.root.handlers:
        stream = getattr(handler, "stream", None)
        prints = stream is not None and stream in (sys.stderr, sys.stdout)
        if prints and record.levelno >= handler.level:
            return False
    return True


def configure() -> None:
    """Obey `REELSET_LOG`. A mistyped level must not keep the package from being imported."""
    try:
        level = _reelset.requested_log_level()
    except InvalidError as error:
        warnings.warn(str(error), stacklevel=2)
        return
    if level is not None:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(levelname)s (%(name)s): %(message)s"))
        handler.addFilter(_is_not_printed_by_root)
        logger = logging.getLogger("reelset")
        logger.addHandler(handler)
        logger.setLevel(_LEVELS[level])
