"""Image, text and image-text models, from a hub or a folder. Only `hub` can be imported without torch."""
