"""The notice in a model's folder: its base model, that model's licence, and the texts that it asks for."""

from pathlib import Path
from typing import Any

from ...data.markdown import as_text
from ...pipeline.encoders.hub import OWN_CONFIG, ModelRef, licence_files

NOTICE = "NOTICE.md"
_TITLE = "## Base model and licence"
_TEXT_HEADING = "\n\n### "
_APACHE = Path(__file__).parent / "templates" / "apache-2.0.txt"
_IMAGENET = (
    "The base model was trained on ImageNet, whose terms allow only non-commercial research and education. "
    "Whether those terms bind a model's weights is not settled, so take advice before commercial use."
)
_NOT_RECORDED = (
    "The base model's licence was not recorded when this model was trained. "
    "Look it up before you pass the model on, or train the model again under another name."
)
FROM_SCRATCH = f"{_TITLE}\n\nThis model holds no pretrained weights.\n"


def of_base_model(base: ModelRef) -> str:
    """From the base model's own card and files. A model that capro trained passes its notice on."""
    if Path(base.name, OWN_CONFIG).exists():
        return in_folder(Path(base.name))
    texts = {file.name: file.read_text("utf-8", "replace") for file in licence_files(base)}
    metadata = _metadata(texts.pop("README.md", ""))
    licence = _words(metadata.get("license_name") or metadata.get("license"))
    name = (
        as_text(Path(base.name).resolve().name)
        if base.is_folder
        else f"[{as_text(base.name)}](https://huggingface.co/{base.name}/tree/{base.revision})"
    )
    sentences = [
        f"This model holds weights from {name}, which were changed or extended to make a classifier.",
        f"Their licence is {as_text(licence)}."
        if licence
        else "Their licence could not be read from a model card, so look it up before you pass the model on.",
    ]
    if link := _words(metadata.get("license_link")):
        sentences.append(f"Its terms are at {as_text(link)}.")
    has_text = any(file.upper().startswith("LICEN") for file in texts)
    if licence == "apache-2.0" and not has_text:
        texts["Apache License 2.0"] = _APACHE.read_text("utf-8")
    elif licence and not has_text:
        sentences.append(
            "The base model came without the licence's text, so add the notice that it asks for."
        )
    sentences.append(f"Pass `{NOTICE}` on with the model.")
    if "imagenet" in _words(metadata.get("datasets")).lower():
        sentences.append(_IMAGENET)
    quoted = "".join(f"{_TEXT_HEADING}{file}\n\n````text\n{text}\n````" for file, text in texts.items())
    return f"{_TITLE}\n\n{' '.join(sentences)}{quoted}\n"


def in_folder(model: Path) -> str:
    file = model / NOTICE
    return file.read_text("utf-8") if file.exists() else f"{_TITLE}\n\n{_NOT_RECORDED}\n"


def summary(notice: str) -> str:
    """Without the texts that it quotes."""
    return notice.partition(_TEXT_HEADING)[0].strip()


def _metadata(card: str) -> dict[str, Any]:
    from huggingface_hub import RepoCard

    try:
        return RepoCard(card, ignore_metadata_errors=True).data.to_dict() if card.startswith("---") else {}
    except Exception:  # A malformed header raises the errors of the YAML library, and names no licence.
        return {}


def _words(value: object) -> str:
    """A card's field may hold one value or a list."""
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value or "")
