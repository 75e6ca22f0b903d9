"""Frozen encoders that many threads share: they decode side by side, and take turns at the model."""

from .image_text import ImageTextEncoder
from .images import ImageEncoder, load_image_encoder
from .texts import TextEncoder

__all__ = ["ImageEncoder", "ImageTextEncoder", "TextEncoder", "load_image_encoder"]
