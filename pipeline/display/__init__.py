"""What a person sees: the terminal, and self-contained pages."""
