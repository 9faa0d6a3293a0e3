"""`python -m statmech` is the `statmech` command."""

from ._cli import main

main()
