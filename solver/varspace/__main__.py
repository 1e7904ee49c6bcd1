"""The command `varspace`, which is also `python -m varspace`."""

import sys

_INTERRUPTED = 130  # as in cli.console, which may be the very import that was interrupted


def main() -> int:
    try:
        from varspace import cli

        return cli.main()
    except KeyboardInterrupt:
        return _INTERRUPTED


if __name__ == "__main__":
    sys.exit(main())
