"""One function over many settings, in parallel and resumably."""
