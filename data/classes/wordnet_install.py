"""Get WordNet 3.0 onto this machine: from nltk's server, or else from Debian's packages."""

import io
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import nltk
from filelock import FileLock
from nltk.data import PathPointer

from ..errors import CaproError
from .debian import unpack_packages

_DEBIAN_PACKAGES = ("wordnet-base", "wordnet-sense-index")
_DEBIAN_FOLDER = Path("usr/share/wordnet")

# The lexicographer files in the order of their numbers. nltk needs the list, and Debian lacks it.
_NOUNS = (
    "Tops act animal artifact attribute body cognition communication event feeling food group location "
    "motive object person phenomenon plant possession process quantity relation shape state substance time"
)
_VERBS = (
    "body change cognition communication competition consumption contact creation emotion motion "
    "perception possession social stative weather"
)
_LEXNAMES = [
    *("adj.all", "adj.pert", "adv.all"),
    *(f"noun.{name}" for name in _NOUNS.split()),
    *(f"verb.{name}" for name in _VERBS.split()),
    "adj.ppl",
]
_CATEGORIES = {"noun": 1, "verb": 2, "adj": 3, "adv": 4}


def find_or_install() -> PathPointer:
    if found := _find():
        return found
    home = Path(nltk.downloader.Downloader().default_download_dir())
    home.mkdir(mode=0o755, parents=True, exist_ok=True)
    with FileLock(home / ".capro.lock"):
        if not _find() and not _download(home):
            install_from_debian(home)
    if found := _find():
        return found
    raise CaproError(f"nltk cannot open the WordNet under {home}. Remove it, and run this again.")


def _find() -> PathPointer | None:
    for name in ("corpora/wordnet", "corpora/wordnet.zip/wordnet/"):
        try:
            return nltk.data.find(name)
        except LookupError:
            continue
    return None


def _download(home: Path) -> bool:
    before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(15)  # nltk sets none, and a firewall may never answer.
    try:
        return bool(nltk.download("wordnet", str(home), quiet=True, print_error_to=io.StringIO()))
    except (ValueError, OSError):
        return False
    finally:
        socket.setdefaulttimeout(before)


def install_from_debian(home: Path) -> None:
    """Copy Debian's WordNet under the nltk data folder `home`. This needs no root."""
    corpora = home / "corpora"
    corpora.mkdir(mode=0o755, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=corpora) as scratch:
        source = Path("/") / _DEBIAN_FOLDER
        if not (source / "index.sense").exists():
            source = _fetch_packages(Path(scratch)) / _DEBIAN_FOLDER
        staged = Path(shutil.copytree(source, Path(scratch) / "wordnet"))
        (staged / "lexnames").write_text(
            "".join(
                f"{number:02d}\t{name}\t{_CATEGORIES[name.partition('.')[0]]}\n"
                for number, name in enumerate(_LEXNAMES)
            )
        )
        for path in (staged, *staged.iterdir()):  # nltk refuses files that others can write
            path.chmod(0o755 if path.is_dir() else 0o644)
        staged.rename(corpora / "wordnet")


def _fetch_packages(scratch: Path) -> Path:
    try:
        return unpack_packages(_DEBIAN_PACKAGES, scratch)
    except (OSError, subprocess.SubprocessError):
        raise CaproError(
            "WordNet is not installed, and neither nltk's server nor Debian's packages can be reached.\n"
            "Run `python -m nltk.downloader wordnet` on a connected machine and copy ~/nltk_data here,\n"
            "or give every class a definition, and no synset, in the classes table."
        ) from None
