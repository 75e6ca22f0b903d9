"""From a settings file and `--set` flags to typed sections."""

import tomllib
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar, runtime_checkable

from pydantic import ValidationError

from ..data.errors import CaproError, did_you_mean
from ..data.settings import AtMost, Section

S = TypeVar("S", bound=Section)
Chosen = dict[str, dict[str, Any]]
"""Settings that a user chose, by section. All others take their defaults."""

DEFAULT = "default"
"""The value that takes back an earlier choice."""
PATH_SETTINGS = (
    "images.model",
    "captions.model",
    "sight.model",
    "train.backbone",
    "train.encoder",
    "train.negatives",
    "data.image_root",
)


def parse_flags(flags: Iterable[str]) -> dict[str, str]:
    values = {}
    for flag in flags:
        name, found, value = flag.partition("=")
        if not found:
            raise CaproError(f"--set {flag}: write it as section.key=value, such as match.top_k=30.")
        values[name.strip()] = value.strip()
    return values


def choose(config: str | Path | None, values: Mapping[str, Any] | None) -> Chosen:
    """The settings of a TOML file, overridden by values under names such as `match.top_k`."""
    chosen: Chosen = {}
    for name, value in {
        **(_read(_located(Path(config).expanduser())) if config else {}),
        **(values or {}),
    }.items():
        section, _, key = name.lower().partition(".")
        if name.lower() in PATH_SETTINGS and value and Path(value).expanduser().is_dir():
            value = Path(value).expanduser().resolve()  # A run is used from any folder.
        chosen.setdefault(section, {})[key.replace("-", "_")] = (
            str(value) if isinstance(value, Path) else value
        )
    refuse_excess(chosen)
    return chosen


def refuse_excess(chosen: Chosen) -> None:
    """It knows the sections that have been imported. What is no number is left to `build`."""
    for kind in Section.__subclasses__():
        for key, value in chosen.get(kind.section, {}).items():
            marks = kind.model_fields[key].metadata if key in kind.model_fields else []
            for mark in marks:
                if isinstance(mark, AtMost) and _exceeds(value, mark.limit):
                    raise CaproError(
                        f"{kind.section}.{key} cannot be '{value}'. Set it to {mark.limit} or less."
                    )


def _exceeds(value: object, limit: int) -> bool:
    with suppress(ValueError):
        return float(str(value)) > limit
    return False


def _located(config: Path) -> Path:
    """The recipes that come with capro are found from any folder, as `phone` or as `configs/phone.toml`."""
    packaged = Path(__file__).parents[1] / "configs" / f"{config.stem}.toml"
    is_recipe = str(config.parent) in (".", "configs") and not config.is_file() and packaged.is_file()
    return packaged if is_recipe and (config.parent.name or not config.suffix) else config


def _read(path: Path) -> dict[str, Any]:
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise CaproError(f"{path} cannot be read as TOML: {error}") from None
    values = {name: value for name, value in tables.items() if not isinstance(value, dict)}
    for name, table in tables.items():
        if isinstance(table, dict):
            values |= {f"{name}.{key}": value for key, value in table.items()}
    return values


def merge(*layers: Chosen) -> Chosen:
    """Later layers win."""
    merged: Chosen = {}
    for layer in layers:
        for section, values in layer.items():
            merged[section] = merged.get(section, {}) | values
    return {name: {k: v for k, v in values.items() if v != DEFAULT} for name, values in merged.items()}


def check_names(chosen: Chosen, kinds: Sequence[type[Section]]) -> None:
    known = [f"{kind.section}.{key}" for kind in kinds for key in kind.model_fields]
    for section, values in chosen.items():
        for key in values:
            if (name := f"{section}.{key}".rstrip(".")) not in known:
                same_key = [other for other in known if other.endswith(f".{key or section}")]
                hint = did_you_mean(name, known) or (f" Did you mean '{same_key[0]}'?" if same_key else "")
                raise CaproError(f"There is no setting '{name}'.{hint}\n`capro settings` lists them all.")


@runtime_checkable
class Conditional(Protocol):
    """A section in which some settings act only beside others."""

    def idle(self) -> dict[str, str]:
        """The keys that have no effect with these settings, each with the reason."""


def idle_choices(settings: Section) -> dict[str, str]:
    """Those of its idle keys that the user has moved from their defaults."""
    idle = settings.idle() if isinstance(settings, Conditional) else {}
    defaults = type(settings).model_fields
    return {key: why for key, why in idle.items() if getattr(settings, key) != defaults[key].default}


def refuse_idle(settings: Section, keys: Collection[str]) -> None:
    for key, why in idle_choices(settings).items():
        if key in keys:
            name = f"{settings.section}.{key}"
            raise CaproError(f"{name} would have no effect: {why}.\nOr take it back: --set {name}=default.")


def build(kind: type[S], chosen: Chosen) -> S:
    check_names({kind.section: chosen.get(kind.section, {})}, [kind])
    try:
        return kind.model_validate(chosen.get(kind.section, {}))
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        if first["loc"]:
            cause = f"{kind.section}.{first['loc'][0]} cannot be '{first['input']}'. {cause}."
        raise CaproError(cause) from None
