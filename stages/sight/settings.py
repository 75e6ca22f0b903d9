"""Which image-text model looks at the images, and how."""

from typing import Annotated, Literal

from pydantic import Field

from ...data.settings import AtMost, Section


class SightSettings(Section):
    section = "sight"

    model: str = "google/siglip2-base-patch16-224"
    """A SigLIP- or CLIP-style model on the hub, or its local folder. `none` turns sight off."""
    size: Annotated[int, AtMost(2048)] | None = Field(None, ge=32)
    """The side in pixels at which it sees images. By default the model's own."""
    medium: Literal["auto", "photographs", "drawings", "any"] = "auto"
    """Of each class that has none of its own. `auto` infers it from the class's words and images."""

    @property
    def is_on(self) -> bool:
        return self.model.lower() != "none"

    def idle(self) -> dict[str, str]:
        return {} if self.is_on else dict.fromkeys(("size", "medium"), "sight.model is none")
