"""Names of files and folders that any file system holds, and that no loader misreads."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

_SPLIT_WORD = re.compile(
    r"(?<![^-._ 0-9])(train(ing)?|val(id(ation)?)?|dev|test(ing)?|eval(uation)?)(?![^-._ 0-9])"
)
"""In a name, `datasets` takes this for a split, and then loads that part alone."""
_DEVICE = re.compile(r"(con|prn|aux|nul|com[\d¹²³]|lpt[\d¹²³])(?= *(\.|$))", re.IGNORECASE)
"""Windows cannot open these, with any suffix."""
_OURS = ("metadata.jsonl", "readme.md", "class_to_idx.json")


def safe_names(names: Iterable[str], punctuation: str = "_ .,'()+-") -> list[str]:
    """Plain and distinct, whatever the letter case."""
    found, times = [], dict.fromkeys(_OURS, 1)
    for name in names:
        letters = (x if unicodedata.category(x)[0] in "LMN" or x in punctuation else "_" for x in name)
        safe = "".join(letters).strip(" ._").encode()[:200].decode(errors="ignore").rstrip(" .") or "unnamed"
        safe = _SPLIT_WORD.sub(r"(\1)", safe)
        safe = f"{device[0]}_{safe[device.end() :]}" if (device := _DEVICE.match(safe)) else safe
        while (key := unicodedata.normalize("NFC", safe).casefold()) in times:
            times[key] += 1
            safe = f"{safe}-{times[key]}"
        times[key] = 1
        found.append(safe)
    return found


def class_folders(splits_lacking: Mapping[str, int]) -> dict[str, str]:
    """For each class, from the number of splits that lack it.

    torchvision numbers the folders that it finds, in order. So a class that some split lacks gets a mark
    that sorts it last, and every class has one number in all the splits.
    """
    names = safe_names(splits_lacking)
    mark = "~" if all(name[0].isascii() for name in names) else "\N{FULLWIDTH TILDE}"
    return {
        label: mark * lacking + name
        for (label, lacking), name in zip(splits_lacking.items(), names, strict=True)
    }
