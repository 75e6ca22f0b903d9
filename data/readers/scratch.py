"""Room for what must be a file before it can be read."""

import atexit
import base64
import binascii
import shutil
import tempfile
from functools import cache
from pathlib import Path
from urllib.parse import unquote_to_bytes

from ..images.locations import Location, content_hash

INLINE = "capro-inline"


@cache
def temporary_folder() -> Path:
    """It ends with the process."""
    folder = tempfile.mkdtemp(prefix="capro-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def inline_image(cell: str, folder: Path) -> Location:
    """The bytes of a `data:` URL, as a file that is named by them. Those of a damaged one are none."""
    kind, _, text = cell.partition(",")
    data = unquote_to_bytes(text)
    try:
        data = base64.b64decode(data + b"==", altchars=b"-_") if kind.lower().endswith(";base64") else data
    except binascii.Error:
        data = b""
    file = folder / INLINE / content_hash(data)
    if not (file.exists() and file.stat().st_size == len(data)):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
    return Location(str(file))
