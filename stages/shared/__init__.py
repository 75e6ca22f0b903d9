"""What several stages use: reading graphs and sources, storing vectors, and the numerics."""
