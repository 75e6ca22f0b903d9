"""Images: where their bytes lie, fetching and decoding them, and telling copies."""
