"""URLs without their logins and queries. Any parameter may be a secret, whatever its name."""

import re
from collections import Counter
from collections.abc import Callable

SIGNS = r"[?#;&@%]|\\u003[fF]"
"""A text without any of these loses nothing."""

_SURE_HOST = r"(?:[\w-]+(?:\.[\w-]+)+|localhost|\[[\w:.]+\])(?::\d+)?"
_USER, _PASSWORD, _SLASH = r"[\w.%+~@$!=*-]*", r"(?:(?!:\\*/\\*/)\S)", r"\\*/"
_LOGIN = re.compile(
    rf"""(?: (?<=://) | (?<=/\\/) | (?<=/\\\\/) | (?<=(?<![\w/])//) ) (?!{_SURE_HOST}[\\/?\#"']) (?:
        # A password may hold a raw @ or /, and a path an @.
        {_USER}:{_PASSWORD}*?@ (?={_SURE_HOST}{_SLASH})  # up to the first name that is surely a host
      | (?![\w-]+:\d+{_SLASH}) {_USER}:{_PASSWORD}*@ (?=[\w-]+(?::\d+)?{_SLASH})  # or the last that may be
      | {_USER}(?::[^\s/]*)?@
      | (?![\w-]+:\d+{_SLASH}) {_USER}:{_PASSWORD}*?@
    )
    | (?<![^\s'"(\[|,]) (?!mailto:) [\w.%+~-]+:[^\s/"]+@ (?={_SURE_HOST}\\*[/?])  # with no scheme
    | (?<=%2[Ff]%2[Ff]) (?:(?!%2[Ff])[\w.%~-])+%40  # in a URL that a proxy's URL holds
    """,
    re.VERBOSE,
)
_SIGNS = re.compile(SIGNS)
_WORD = re.compile(r"""(?:=\{"\S*\}|(?![|,]\w+:\\*/\\*/)[^\s"<>])+""")
"""It may be a URL, with JSON as a value. A comma or a bar before another URL ends it."""
_START = re.compile(
    r"(?P<slashes>(?:^|\W)\\{0,3}/\\*/[\w\[])"
    r"|(?<![\w.-])(?:(?:[\w-]+\.)+(?:[a-zA-Z]{2,}|\d+)|localhost)(?::\d+)?\\*/"
)
_VALUE = r"[\w.%\[\]-]+(?:=|%(?:25)?3[dD]|\\u003[dD])"
_QUERY = rf"(?<=.)(?:\?|%(?:25)?3[fF]|\\{{1,4}}u003[fF]){_VALUE}"
_TAIL = re.compile(_QUERY)
_TAIL_AFTER_URL = re.compile(rf"{_QUERY}|(?<=.)[;&#]{_VALUE}")
"""A URL may hold spaces."""
_TAIL_AFTER_HOST = re.compile(rf"{_TAIL_AFTER_URL.pattern}|\?|\\{{1,4}}u003[fF]")
"""What has no scheme may be a path, such as `my.photos/C#/1.jpg`."""
_TAIL_IN_URL = re.compile(rf"{_TAIL_AFTER_HOST.pattern}|(?<!\.tar)(?<!\.parquet)#")
"""In an archive's URL, the fragment names a member."""
_NUMBERS = re.compile(r"(?:#\d{1,9}){0,4}$")
"""They tell equal ids apart."""
_PUNCTUATION = "'.,;:)]}\\?"


def without_secrets(text: str, mark: Callable[[str, str], str] = lambda whole, bare: "") -> str:
    """The text, with no login, query or fragment in any of its URLs.

    `mark` gives what to put after a URL that has lost something.
    """
    if not _SIGNS.search(text):
        return text
    first_url = _START.search(text)

    def bare(word: re.Match[str]) -> str:
        whole = word[0].rstrip(_PUNCTUATION)
        url = _LOGIN.sub("", whole) if "@" in whole or "%40" in whole else whole
        if start := _START.search(url):
            tail = (_TAIL_IN_URL if start["slashes"] else _TAIL_AFTER_HOST).search(url, start.end())
            tail = _TAIL.search(url, 0, start.end()) or tail
        else:
            tail = (_TAIL_AFTER_URL if first_url and first_url.start() < word.start() else _TAIL).search(url)
        if tail and (numbers := _NUMBERS.search(url, tail.start())):
            url = url[: tail.start()] + numbers[0]
        return word[0] if url == whole else url + mark(whole, url) + word[0][len(whole) :]

    text = _WORD.sub(bare, text)
    return _LOGIN.sub("", text) if "@" in text else text  # A password may hold what ends a word.


class NumberedUrls:
    """`without_secrets`, with `#url-1`, `#url-2` and so on to keep different URLs apart.

    A hash would do that too, but would let a reader try out passwords.
    """

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._counts = Counter[str]()

    def __call__(self, text: str) -> str:
        return without_secrets(text, self._mark)

    def _mark(self, whole: str, bare: str) -> str:
        if whole not in self._numbers:
            self._counts[bare] += 1
            self._numbers[whole] = self._counts[bare]
        return f"#url-{self._numbers[whole]}"
