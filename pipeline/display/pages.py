"""Self-contained HTML pages. Everything put into one is escaped, and loses what is private."""

import base64
import html
import io
import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ...data.images.decoding import load
from ...data.images.locations import BadImage, Location
from ...data.privacy import public, without_private
from ..files import write_text

_NOTICE = re.compile(r'(?<=<div id="notice">).*?(?=</div>)', re.DOTALL)
_DATA_URL = re.compile(r"data:image/\w+;base64,[\w+/=]*")


def write_page(path: Path, template: Path, roots: Sequence[Path] = (), **values: Any) -> None:
    write_text(path, rendered(template, roots, **values))


def rendered(template: Path, roots: Sequence[Path] = (), **values: Any) -> str:
    """A template may include the files beside it, and the shared `style.css`.

    Paths under the `roots` are shown relative to them.
    """
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        finalize=partial(_shown, roots),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["count"] = "{:,}".format
    environment.filters["percent"] = "{:.0%}".format
    return environment.get_template(template.name).render(values)


def _shown(roots: Sequence[Path], value: Any) -> Any:
    """What a macro gives is markup already, and its parts have been here."""
    if hasattr(value, "__html__") or (isinstance(value, str) and _DATA_URL.fullmatch(value)):
        return value
    return public(str(value) if isinstance(value, Path) else value, roots)


def set_notice(path: Path, sentences: Iterable[str | None]) -> bool:
    """Replace what a written page says at its top, and return whether that changed it."""
    texts = (html.escape(without_private(text)) for text in sentences if text)
    notice = "".join(f'<p class="panel warning">{text}</p>' for text in texts)
    page = path.read_text(encoding="utf-8")
    renewed = _NOTICE.sub(lambda _: notice, page, count=1)
    if renewed != page:
        write_text(path, renewed)
    return renewed != page


def thumbnail(location: Location, side: int = 128) -> str | None:
    """As a URL that holds its own data, if the image can be read."""
    try:
        image = load(location, side)
    except BadImage:
        return None
    image.thumbnail((side, side))
    image.info.clear()
    buffer = io.BytesIO()
    image.save(buffer, "WEBP", quality=60, method=2)
    return data_url(buffer.getvalue(), "image/webp")


def data_url(data: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
