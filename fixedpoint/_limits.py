"""The sizes past which a request is refused, before any memory is taken."""

MAX_ENTRIES = 10**8
"""Numbers in one array: 800 MB of float64."""


def check_size(what: str, size: int, limit: int = MAX_ENTRIES) -> None:
    """Raise if `size`, the product that `what` names, is past `limit`."""
    if size > limit:
        raise ValueError(f"{what} must be at most {limit:,}, got {size:,}")
