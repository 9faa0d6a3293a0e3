"""The project's own errors."""


class ConvergenceError(RuntimeError):
    """A solver did not reach its accuracy, so there is no number to return."""
