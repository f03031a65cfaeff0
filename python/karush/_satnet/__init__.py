"""The SATNet layer."""
