"""The `statmech` command."""

from statmech._cli.command import main

__all__ = ["main"]
