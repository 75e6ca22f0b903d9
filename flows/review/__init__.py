"""The review app: a server on loopback, and the page in `static`."""
