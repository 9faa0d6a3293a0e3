"""`python -m statmech` is the `statmech` command."""

from statmech._cli import main

main()
