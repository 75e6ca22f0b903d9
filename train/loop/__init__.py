"""Going through the epochs: the set and its feeds, the optimiser, the phases, and resuming."""
