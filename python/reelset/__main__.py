"""The `reelset` command."""

import signal
import sys

from ._reelset import run_cli


def main() -> None:
    # Python's own handler would only run once the command had finished.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(run_cli(["reelset", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
