"""Finding a model, by its name on the Hugging Face hub or as a local folder."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ...data.errors import CaproError
from ...data.walking import walk
from ..files import digest_file, digest_lines

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

DEFAULT_IMAGE_MODEL = "facebook/dinov2-small"
OWN_CONFIG, OWN_WEIGHTS = "encoder.json", "encoder.safetensors"
"""The image encoder in the folder of a model trained here."""
_LICENCE_FILES = ("README.md", "LICENSE", "LICENSE.txt", "LICENSE.md", "NOTICE", "NOTICE.txt", "NOTICE.md")

FEEDING, CENTRAL_SQUARE, BY_LIBRARY = "the preprocessing", "the central square", "by its library"
BY_SIGHT = "by the image-text model"
"""How pictures are fed to an image encoder, as a stage records it."""
View = Literal["library", "square", "whole"]
"""What an encoder sees: what its library would show it, the central square, or all, stretched to a square."""


class ModelRef(NamedTuple):
    """A model pinned to one version."""

    name: str
    revision: str
    """The hub's commit, or a digest of the folder."""

    @property
    def is_folder(self) -> bool:
        return Path(self.name).is_dir()

    @property
    def hub_revision(self) -> str | None:
        return None if self.is_folder else self.revision

    def read_json(self, filename: str) -> dict[str, Any]:
        """One of its JSON files, or nothing if it has none of that name."""
        from huggingface_hub.errors import EntryNotFoundError

        try:
            path = Path(self.name, filename) if self.is_folder else _fetch(self.name, filename, self.revision)
            return dict(json.loads(path.read_text(encoding="utf-8")))
        except (EntryNotFoundError, FileNotFoundError):
            return {}


def takes_central_square(name: str) -> bool:
    """The default model sees a picture's whole central square. Any other is fed as its library says."""
    return name == DEFAULT_IMAGE_MODEL


def find_model(name: str) -> ModelRef:
    """Pin a model. One that is already in the local cache is found without the network."""
    folder = Path(name)
    if folder.is_dir():
        own = [folder / OWN_CONFIG, folder / OWN_WEIGHTS]
        files = own if all(file.exists() for file in own) else walk(folder)
        return ModelRef(name, digest_lines(map(digest_file, files)))
    if "/" not in name:
        name = _timm_repository(name) or name
    try:
        return ModelRef(name, _fetch(name, "config.json").parent.name)
    except Exception as error:  # The hub client raises its own errors and those of its HTTP library.
        raise CaproError(
            f"The model '{name}' is not a folder, and the Hugging Face hub does not give it "
            f"({type(error).__name__}).\nCheck its name and the connection, or give a local folder."
        ) from None


def licence_files(model: ModelRef) -> list[Path]:
    """Its card, licence and notice, if it has them. The hub is asked only if the card is not cached."""
    from huggingface_hub import snapshot_download

    folder = Path(model.name) if model.is_folder else _fetch(model.name, "config.json", model.revision).parent
    if not model.is_folder and not (folder / "README.md").exists():
        with suppress(Exception):  # Training works offline. The hub client raises its HTTP library's errors.
            snapshot_download(model.name, revision=model.revision, allow_patterns=list(_LICENCE_FILES))
    return [folder / name for name in _LICENCE_FILES if (folder / name).is_file()]


def _fetch(name: str, filename: str, revision: str | None = None) -> Path:
    from huggingface_hub import try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(name, filename, revision=revision), str):
        return Path(cached)
    if cached is not None:
        raise FileNotFoundError(filename)  # The cache knows that the hub has none.
    from huggingface_hub import hf_hub_download

    file = Path(hf_hub_download(name, filename, revision=revision))
    if filename == "config.json":  # A model's first download. Training on it may happen offline.
        licence_files(ModelRef(name, file.parent.name))
    return file


def _timm_repository(name: str) -> str | None:
    if "." in name:
        return f"timm/{name}"
    import timm

    return timm.get_pretrained_cfg(name).hf_hub_id if timm.is_model(name) else None
