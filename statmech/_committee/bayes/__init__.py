"""The Bayes-optimal learner: the best that any method can do with a wide teacher and its data."""
