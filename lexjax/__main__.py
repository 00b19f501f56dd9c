"""`python -m lexjax` is the `lexjax` command."""

import sys

from lexjax._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
