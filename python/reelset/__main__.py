"""The `reelset` command."""

import signal
import sys

from ._reelset import run_cli


def main() -> None:
    # The command handles the signal itself. One that the parent has set to be ignored stays so.
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(run_cli(["reelset", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
