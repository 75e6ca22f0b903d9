"""The paper: its losses, prototypes, dictionary, noise removal and references, and the one step."""
