"""Which addresses may be fetched from. A table of URLs must not be able to reach into its user's network."""

import ipaddress
import socket
from contextlib import suppress

from aiohttp import ThreadedResolver
from aiohttp.abc import ResolveResult
from yarl import URL

from . import Failure

PRIVATE = Failure("its address is private, and fetch.allow_private is off", is_by_setting=True)


class Refused(Exception):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.cause)
        self.failure = failure


def is_public(address: str) -> bool:
    found = ipaddress.ip_address(address)
    found = getattr(found, "ipv4_mapped", None) or found
    return found.is_global and not found.is_multicast


class PublicResolver(ThreadedResolver):
    """It checks the very addresses that are then connected to, so a name cannot change between the two."""

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await super().resolve(host, port, family)
        if not all(is_public(entry["host"]) for entry in found):
            raise Refused(PRIVATE)
        return found


async def check(url: URL, allow_private: bool, is_proxied: bool) -> None:
    """What the resolver does not see: a host in numbers, and one that a proxy resolves."""
    if url.scheme not in ("http", "https") or not url.host:
        raise Refused(Failure("it is not an http or https URL"))
    if allow_private:
        return
    with suppress(OSError):  # It is a name.
        numeric = socket.getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
        if not all(is_public(str(entry[4][0])) for entry in numeric):
            raise Refused(PRIVATE)
    if is_proxied:
        with suppress(OSError):  # Behind a proxy, outside names often cannot be resolved.
            await PublicResolver().resolve(url.raw_host or "", family=socket.AF_UNSPEC)
