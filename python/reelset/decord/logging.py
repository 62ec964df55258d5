"""decord's levels for FFmpeg's messages, which scripts set to silence it."""

QUIET, PANIC, FATAL, ERROR, WARNING, INFO, VERBOSE, DEBUG, TRACE = range(-8, 57, 8)
CRITICAL = FATAL


def set_level(lvl: int = ERROR) -> None:
    """This has no effect, since reelset keeps FFmpeg quiet by default."""
