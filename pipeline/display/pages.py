"""Self-contained HTML pages. Everything put into one is escaped."""

import base64
import html
import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...data.images.decoding import load
from ...data.images.locations import BadImage, Location
from ..files import write_text

_NOTICE = re.compile(r'(?<=<div id="notice">).*?(?=</div>)', re.DOTALL)
_THUMBNAIL_SIDE = 128


def write_page(path: Path, template: Path, **values: Any) -> None:
    """A template may include the files beside it, and the shared `style.css`."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["count"] = "{:,}".format
    environment.filters["percent"] = "{:.0%}".format
    write_text(path, environment.get_template(template.name).render(values))


def set_notice(path: Path, sentences: Iterable[str | None]) -> bool:
    """Replace what a written page says at its top, and return whether that changed it."""
    notice = "".join(f'<p class="panel warning">{html.escape(text)}</p>' for text in sentences if text)
    page = path.read_text(encoding="utf-8")
    renewed = _NOTICE.sub(lambda _: notice, page, count=1)
    if renewed != page:
        write_text(path, renewed)
    return renewed != page


def thumbnail(location: Location) -> str | None:
    """As a URL that holds its own data, if the image can be read."""
    try:
        image = load(location, _THUMBNAIL_SIDE)
    except BadImage:
        return None
    image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    image.info.clear()
    buffer = io.BytesIO()
    image.save(buffer, "WEBP", quality=60, method=2)
    return data_url(buffer.getvalue(), "image/webp")


def data_url(data: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
