"""The `kiln` command that the package holds."""

import os
import signal
import sys

from kiln._compiler import COMMAND


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that.
    os.execv(COMMAND, ["kiln", *sys.argv[1:]])


if __name__ == "__main__":
    main()
