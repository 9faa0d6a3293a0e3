"""Whether signals and gradients survive the depth of a model."""
