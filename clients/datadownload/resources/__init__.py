"""The client's calls, a module for each thing that they act on."""
