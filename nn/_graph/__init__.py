"""What a torch model is made of, and how a signal passes through it."""
