"""A user's own equation, and the built-in ones with their reference solutions."""
