"""Which model looks, at what, and how much."""

from typing import Annotated, Literal

from pydantic import Field

from ...data.settings import AtMost, Section

DEFAULT_MODEL = "google/siglip-base-patch16-224"
_DEFAULT_MODEL_SIZE = 160
"""As accurate as its own 224 pixels, at twice the speed."""


class SightSettings(Section):
    section = "sight"

    model: str = DEFAULT_MODEL
    """A SigLIP- or CLIP-style model on the hub, or its local folder. `none` turns sight off."""
    size: int | None = Field(None, ge=32, le=2048)
    """The side in pixels at which it sees images: 160 for the default model, and any other's own."""
    images: Annotated[int, AtMost(100_000_000)] = Field(20_000, ge=1)
    """A set of up to this many images is seen whole. Of a larger one it sees this many, or `sight.share`."""
    share: float = Field(0.1, ge=0, le=1)
    """The share of a large set that it sees. The other images are reached through their image vectors."""
    kin: int = Field(250, ge=1, le=250)
    """The most WordNet cousins that a class is compared with. Each is a text to encode, once."""
    medium: Literal["auto", "photographs", "any"] = "auto"
    """`photographs` drops drawings, and `any` keeps them. `auto` means `any` if most images are drawn."""

    @property
    def is_on(self) -> bool:
        return self.model.lower() != "none"

    @property
    def side(self) -> int | None:
        return self.size or (_DEFAULT_MODEL_SIZE if self.model == DEFAULT_MODEL else None)

    def idle(self) -> dict[str, str]:
        names = ("size", "images", "share", "kin", "medium")
        return {} if self.is_on else dict.fromkeys(names, "sight.model is none")

    def budget(self, images: int) -> int:
        return max(self.images, round(self.share * images))
