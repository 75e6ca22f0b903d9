"""Classes: the table that names them, what each means, and how a label finds its class."""
