"""A model as it is stored and used: its network, its folder, prediction, metrics, export and report."""
