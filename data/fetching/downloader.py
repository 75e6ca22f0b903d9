"""Many downloads at a time, politely."""

import asyncio
import os
import random
import re
import threading
import urllib.request
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, contextmanager
from itertools import product, takewhile
from pathlib import Path
from urllib.parse import quote, urljoin, urlsplit

import aiohttp
from yarl import URL

from ..errors import CaproError
from . import Failure, FetchSettings, addresses, file_of, may_be_image
from .addresses import Refused
from .headers import Header
from .hosts import SILENT, Host

AGENT = "capro"
_HEADERS = {"User-Agent": f"Mozilla/5.0 (compatible; {AGENT})", "Accept": "image/*,*/*;q=0.5"}
_OPTING_OUT = {"noai", "noimageai", "noindex", "noimageindex", "none"}
"""The directives of `X-Robots-Tag` that img2dataset respects, and the one that stands for `noindex`."""
_DIRECTIVES_WITH_VALUES = ("max-", "unavailable_after")
_REDIRECTS, _PASSING = {301, 302, 303, 307, 308}, {407, 408, 425, 429, *range(500, 600)} - {501, 505}
_TOO_FAST = Failure("the server answered 429", may_pass=True)
_CONNECTIONS, _MOST_BYTES, _MOST_REDIRECTS = 256, 64 * 10**6, 8
_FIRST_PAUSE = 0.5
_WHOLE_IN_TIMEOUTS = 12
_TRIES_WHEN_TOO_FAST = 3
"""For each retry. A server that sets a pace is not failing."""
_LONGEST_HEADER = 2**16
_LEGAL = "%/:=&?~+!$,;'@()*[]"

Report = Callable[[str, Failure | None], None]


def download(urls: Iterable[str], folder: Path, settings: FetchSettings, report: Report) -> None:
    """Fetch each URL into its file under `folder`, and report it with its failure, if any."""
    stopped = threading.Event()
    wanted = takewhile(lambda _: not stopped.is_set(), urls)
    with ThreadPoolExecutor(1) as apart:  # since a notebook's own thread has an event loop already
        try:
            apart.submit(asyncio.run, _Downloader(folder, settings).run(wanted, report)).result()
        finally:
            stopped.set()


class _Downloader:
    def __init__(self, folder: Path, settings: FetchSettings) -> None:
        self.folder, self.settings, self.proxies = folder, settings, urllib.request.getproxies()
        self.headers = [Header.of(header).filled_in() for header in settings.headers]
        self.connections = min(_CONNECTIONS, _affordable_connections())
        patience = _TRIES_WHEN_TOO_FAST * max(settings.retries, 1)
        self.hosts: dict[str, Host] = defaultdict(lambda: Host(settings.per_host, patience))
        self.kept_open: set[Host] = set()
        """The few busy hosts whose connections are used again. With all, idle sockets would have no bound."""

    async def run(self, urls: Iterator[str], report: Report) -> None:
        async def work() -> None:
            for url in urls:
                report(url, await self._with_retries(url))

        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))  # for looking up names
        async with AsyncExitStack() as ending:
            self.sessions = {
                (is_proxied, keeps_open): await ending.enter_async_context(
                    self._session(is_proxied, keeps_open)
                )
                for is_proxied, keeps_open in product((False, True), repeat=2)
            }
            await asyncio.gather(*(work() for _ in range(self.connections)))

    def _session(self, is_proxied: bool, keeps_open: bool) -> aiohttp.ClientSession:
        """The user's own proxy is usually at a private address."""
        seconds, is_free = self.settings.timeout, is_proxied or self.settings.allow_private
        resolver = aiohttp.ThreadedResolver() if is_free else addresses.PublicResolver()
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, resolver=resolver, ttl_dns_cache=300, force_close=not keeps_open
            ),
            timeout=aiohttp.ClientTimeout(
                _WHOLE_IN_TIMEOUTS * seconds, sock_connect=seconds, sock_read=seconds
            ),
            headers=_HEADERS,
            cookie_jar=aiohttp.DummyCookieJar(),
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
        )

    async def _with_retries(self, url: str) -> Failure | None:
        spent, failure = 0, await self._try(url)
        while failure and failure.may_pass and failure.was_tried and failure != SILENT:
            if spent >= _TRIES_WHEN_TOO_FAST * self.settings.retries:
                break
            if failure != _TOO_FAST:
                await asyncio.sleep(
                    _FIRST_PAUSE * 2 ** (spent / _TRIES_WHEN_TOO_FAST) * random.uniform(1, 1.5)
                )
            spent += 1 if failure == _TOO_FAST else _TRIES_WHEN_TOO_FAST
            if (again := await self._try(url)) and not again.was_tried:
                break
            failure = again
        return failure

    async def _try(self, url: str) -> Failure | None:
        try:
            target: URL | None = _as_written(url)
            for _ in range(_MOST_REDIRECTS):
                if target is not None:
                    target = await self._request(target, self.folder / file_of(url))
            return None if target is None else Failure("it redirects too often")
        except Refused as refused:
            return refused.failure
        except TimeoutError:
            return Failure("the server did not answer in time", may_pass=True)
        except aiohttp.ClientSSLError:  # The fault may be this machine's clock, or its company's proxy.
            return Failure("its certificate is not valid", may_pass=True)
        except (aiohttp.InvalidURL, ValueError):
            return Failure("it is not a valid URL")
        except aiohttp.ClientConnectorDNSError:
            return Failure("its host's name is not known", may_pass=True)
        except aiohttp.ClientError as error:
            return Failure(f"the connection failed ({type(error).__name__})", may_pass=True)

    def _proxy_for(self, url: URL) -> str | None:
        proxy = self.proxies.get(url.scheme) or self.proxies.get("all")
        if not proxy or urllib.request.proxy_bypass(f"{url.host}:{url.port}"):
            return None
        if proxy.lower().startswith("socks"):
            raise CaproError(
                "The environment names a SOCKS proxy, and capro can use only an HTTP one.\n"
                "Put that in http_proxy and https_proxy, or unset all_proxy."
            )
        return proxy if "://" in proxy else f"http://{proxy}"

    async def _request(self, url: URL, file: Path) -> URL | None:
        """Store the reply, or return where it redirects to, which must pass the same checks."""
        proxy, host = self._proxy_for(url), self.hosts[f"{url.host}:{url.port}"]
        await addresses.check(url, self.settings.allow_private, is_proxied=bool(proxy))
        headers = {name: value for only, name, value in self.headers if only in (None, url.host)}
        async with host.turns:
            asked_at = await host.wait()
            with self._busy(host) as keeps_open:
                session = self.sessions[bool(proxy), keeps_open]
                async with session.get(url, proxy=proxy, headers=headers, allow_redirects=False) as reply:
                    host.answered()
                    if reply.status in _REDIRECTS and "Location" in reply.headers:
                        return _as_written(urljoin(str(url), reply.headers["Location"]))
                    _check(reply, host, asked_at)
                    await self._store(reply, file)
                    return None

    @contextmanager
    def _busy(self, host: Host) -> Iterator[bool]:
        """Yield whether the host's connection stays open afterwards."""
        host.busy += 1
        most = max(self.connections // self.settings.per_host, 1)
        if 2 * host.busy >= min(self.settings.per_host, self.connections) and len(self.kept_open) < most:
            self.kept_open.add(host)
        try:
            yield host in self.kept_open
        except TimeoutError:
            host.timed_out()
            raise
        finally:
            host.busy -= 1

    async def _store(self, reply: aiohttp.ClientResponse, file: Path) -> None:
        too_large = Refused(Failure(f"it is larger than {_MOST_BYTES // 10**6} MB"))
        if (reply.content_length or 0) > _MOST_BYTES:
            raise too_large
        file.parent.mkdir(parents=True, exist_ok=True)
        partial = self.folder / f".{uuid.uuid4().hex}.partial"
        try:
            with partial.open("wb") as written:
                async for chunk in reply.content.iter_chunked(1 << 18):
                    if written.tell() + len(chunk) > _MOST_BYTES:
                        raise too_large
                    written.write(chunk)
            with partial.open("rb") as written_file:
                if not may_be_image(written_file.read(64)):
                    raise Refused(
                        Failure("the server sent a web page or nothing, and no image", may_pass=True)
                    )
            partial.replace(file)
        finally:
            partial.unlink(missing_ok=True)


def _check(reply: aiohttp.ClientResponse, host: Host, asked_at: float) -> None:
    if reply.status in _PASSING:
        host.pause(reply.headers.get("Retry-After", "0"))
    if reply.status == 429:
        host.slow_down(asked_at)
        raise Refused(_TOO_FAST)
    if reply.status != 200:
        raise Refused(Failure(f"the server answered {reply.status}", reply.status in _PASSING))
    host.served()
    if opts_out(reply.headers.getall("X-Robots-Tag", [])):
        raise Refused(Failure("its X-Robots-Tag forbids this use"))


def _as_written(url: str) -> URL:
    """A signature covers the very bytes of the path and the query, so only illegal ones are quoted."""
    parts = urlsplit(url)
    site = URL(f"{parts.scheme}://{parts.netloc}")
    rest = re.sub(r"%(?![0-9a-fA-F]{2})", "%25", parts.path + (f"?{parts.query}" if parts.query else ""))
    return URL(f"{site}{quote(rest, _LEGAL, errors='surrogateescape')}", encoded=True) if site.host else site


def _affordable_connections() -> int:
    """Each takes a socket and a file, and as many sockets again may be idle."""
    most_files = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else 512
    return max(most_files // 4, 1) if most_files > 0 else 4096


def opts_out(tags: Iterable[str]) -> bool:
    """A tag is a list of directives. Those after an agent's name and a colon are for that agent alone."""
    for tag in map(str.lower, tags):
        is_ours = True
        for part in tag.split(","):
            name, colon, rest = (text.strip() for text in part.partition(":"))
            if colon and " " not in name and not name.startswith(_DIRECTIVES_WITH_VALUES):
                is_ours, name = name in (AGENT, "*"), rest
            if is_ours and name in _OPTING_OUT:
                return True
    return False
