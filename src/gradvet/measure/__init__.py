"""Steps, stencils, noise and blocks. Returns numbers with uncertainties, and judges nothing."""
