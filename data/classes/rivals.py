"""Reading an `unlike`: its terms, and the words by which a caption names one."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_ARTICLE = re.compile(r"^(?:an?|the|any)\s+", re.IGNORECASE)
_NEGATION = re.compile(r"^(?:no|not|never|without|except|exclude|excluding|avoid)\s+", re.IGNORECASE)
_WANTED = re.compile(r"(?:keep\s+)?(?:only|just|nothing but|anything but)\s+(.+)|(.+?)\s+only", re.IGNORECASE)
_MEDIA = {
    "photographs": re.compile(r"(real )?(photo|photograph)s?", re.IGNORECASE),
    "drawings": re.compile(r"drawings?", re.IGNORECASE),
}


class Term(NamedTuple):
    """Something that a class's images must not show or, if it `is_wanted`, one of which they must show."""

    words: tuple[str, ...]
    is_wanted: bool = False

    def __str__(self) -> str:
        return "anything but " * self.is_wanted + " or ".join(self.words)

    @property
    def medium(self) -> str | None:
        """The one that it asks for, as "photos only" and "no photos" do."""
        named = next((name for name, words in _MEDIA.items() if all(map(words.fullmatch, self.words))), None)
        return named if self.is_wanted else "drawings" if named == "photographs" else None


def without_article(text: str) -> str:
    return _ARTICLE.sub("", text.strip())


def terms(rival: str) -> list[Term]:
    """`cat, kitten: a feline mammal` has two. People also write what they want: `no cats`, `dogs only`."""
    found: list[Term] = []
    for part in _parts(rival):
        if wanted := _WANTED.fullmatch(part):
            found.append(Term(tuple(_alternatives(wanted[1] or wanted[2])), is_wanted=True))
        elif found and found[-1].is_wanted and not _NEGATION.match(part):  # "only oaks, elms and limes"
            found[-1] = Term((*found[-1].words, *_alternatives(part)), is_wanted=True)
        else:
            found += [Term((words,)) for words in _alternatives(part)]
    return [term for term in found if term.words] or [Term((rival,))]


def unwanted(rival: str) -> list[str]:
    """The words of those terms that a caption may name."""
    return [term.words[0] for term in terms(rival) if not (term.is_wanted or term.medium)]


def is_reworded(rival: str) -> bool:
    """Whether it says what is wanted, and not what the class is unlike."""
    return any(_NEGATION.match(part) or _WANTED.fullmatch(part) for part in _parts(rival))


def _parts(rival: str) -> list[str]:
    return [part.strip(" .!") for part in re.split(r"[,;]", rival.partition(":")[0])]


def _alternatives(text: str) -> list[str]:
    """The "and" of "a black and white dog" joins no two things."""
    joiners = r"/|\sn?or\s|\sand\s(?!\w+\s\w)|\sand\s(?=(?:an?|the|no)\s)"
    parts = (_NEGATION.sub("", part.strip()) for part in re.split(joiners, text))
    return [words for part in parts if re.search(r"\w", words := without_article(part))]


def pattern(words: Sequence[str]) -> str:
    """A regular expression (RE2) for any of these terms, in either number, however it is hyphenated."""
    return "(?i)" + "|".join(map(_pattern, words))


def _pattern(term: str) -> str:
    parts = re.findall(r"[^\W_]+", term) or [re.escape(term)]
    parts[-1] = re.sub(r"(?<=\w{2}[^s\W])s$", "", parts[-1])
    body = r"[\s_'-]*".join(parts) + "(?:e?s)?"
    is_spaced = ord(term[0]) < 0x0E00  # From Thai on, scripts put no spaces between words.
    return rf"(?:^|\PL){body}(?:$|\PL)" if is_spaced else body
