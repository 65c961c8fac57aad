"""A simulated upstream, terminals and geodatabase. All is made up, and the same on every run."""
