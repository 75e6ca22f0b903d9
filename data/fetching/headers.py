"""The user's own request headers. A run stores its settings, so a secret comes from the environment."""

import os
import re
from string import Template
from typing import NamedTuple

from ..errors import CaproError

_FORM = re.compile(r"(?:(?P<host>[^\s:]+)\s+)?(?P<name>[\w-]+):\s*(?P<value>[^\r\n]*)")
_SECRET = re.compile(r"auth|cookie|key|token|secret|session|password|signature|credential", re.IGNORECASE)


class Header(NamedTuple):
    host: str | None
    """The only one that gets it."""
    name: str
    value: str

    @classmethod
    def of(cls, written: str) -> "Header":
        """Its errors never repeat the value."""
        if not (found := _FORM.fullmatch(written.strip())):
            raise ValueError("fetch.headers: write each as `Name: value`, or as `HOST Name: value`.")
        header = cls(found["host"] and found["host"].lower(), found["name"], found["value"])
        has_variable = bool(Template(header.value).get_identifiers())
        if (has_variable or _SECRET.search(header.name)) and not (has_variable and header.host):
            raise ValueError(
                f"fetch.headers: {header.name} is a secret, which must not be stored or sent to every host.\n"
                f"Put it in the environment, and write: 'HOST {header.name}: $VARIABLE'."
            )
        return header

    def filled_in(self) -> "Header":
        template = Template(self.value)
        if unset := [name for name in template.get_identifiers() if name not in os.environ]:
            raise CaproError(f"fetch.headers needs the variable {unset[0]}, which the environment lacks.")
        return self._replace(value=template.safe_substitute(os.environ).strip())
