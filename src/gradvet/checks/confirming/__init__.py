"""From a suspect residual to a fault. `confirm` decides, and each other module asks what else could explain it."""
