"""Published generators, to compare the default one with. None of them responds to actions."""
