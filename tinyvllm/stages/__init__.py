"""The simpler engines on the way to the real one. The notebooks run and measure them."""
