"""A simulated upstream and terminals. Every value is made up, and the same on every run."""
