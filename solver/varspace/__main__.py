"""`python -m varspace` is the command `varspace`."""

import sys

from varspace.cli import main

if __name__ == "__main__":
    sys.exit(main())
