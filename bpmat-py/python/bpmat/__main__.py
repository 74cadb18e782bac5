"""The `bpmat` command."""

import sys

from bpmat._bpmat import run_command


def main() -> int:
    return run_command(["bpmat", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
