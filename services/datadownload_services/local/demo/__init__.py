"""A simulated upstream. Every value in it is made up, and the same on every run."""
