"""Many downloads at a time, politely."""

import asyncio
import random
import threading
import time
import urllib.request
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from itertools import takewhile
from pathlib import Path

import aiohttp
from yarl import URL

from . import Failure, FetchSettings, addresses, file_of
from .addresses import Refused

AGENT = "capro"
_HEADERS = {"User-Agent": f"Mozilla/5.0 (compatible; {AGENT})", "Accept": "image/*,*/*;q=0.5"}
_OPTING_OUT = {"noai", "noimageai", "noindex", "noimageindex"}
"""The directives of `X-Robots-Tag` that img2dataset respects."""
_REDIRECTS, _PASSING = {301, 302, 303, 307, 308}, {408, 425, 429, 500, 502, 503, 504}
_MOST_REDIRECTS = 8
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60
_WHOLE_IN_TIMEOUTS = 12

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


@dataclass
class _Host:
    turns: asyncio.Semaphore
    paused_until: float = 0


class _Downloader:
    def __init__(self, folder: Path, settings: FetchSettings) -> None:
        self.folder, self.settings, self.proxies = folder, settings, urllib.request.getproxies()
        self.hosts: dict[str | None, _Host] = defaultdict(lambda: _Host(asyncio.Semaphore(settings.per_host)))

    async def run(self, urls: Iterator[str], report: Report) -> None:
        async def work() -> None:
            for url in urls:
                report(url, await self._with_retries(url))

        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))  # for looking up names
        resolver = aiohttp.ThreadedResolver if self.settings.allow_private else addresses.PublicResolver
        async with AsyncExitStack() as ending:
            self.direct = await ending.enter_async_context(self._session(resolver()))
            # The user's own proxy is usually at a private address.
            self.proxied = await ending.enter_async_context(self._session(aiohttp.ThreadedResolver()))
            await asyncio.gather(*(work() for _ in range(self.settings.connections)))

    def _session(self, resolver: aiohttp.ThreadedResolver) -> aiohttp.ClientSession:
        seconds = self.settings.timeout
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, resolver=resolver, ttl_dns_cache=300, keepalive_timeout=2
            ),
            timeout=aiohttp.ClientTimeout(
                _WHOLE_IN_TIMEOUTS * seconds, sock_connect=seconds, sock_read=seconds
            ),
            headers=_HEADERS,
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def _with_retries(self, url: str) -> Failure | None:
        attempt = 0
        while (failure := await self._try(url)) and failure.may_pass and attempt < self.settings.retries:
            await asyncio.sleep(_FIRST_PAUSE * 2**attempt * random.uniform(1, 1.5))
            attempt += 1
        return failure

    async def _try(self, url: str) -> Failure | None:
        try:
            target: URL | None = URL(url)
            for _ in range(_MOST_REDIRECTS):
                if target is not None:
                    target = await self._request(target, self.folder / file_of(url))
            return None if target is None else Failure("it redirects too often")
        except Refused as refused:
            return refused.failure
        except TimeoutError:
            return Failure("the server did not answer in time", may_pass=True)
        except (aiohttp.InvalidURL, ValueError) as error:
            is_certificate = isinstance(error, aiohttp.ClientSSLError)
            return Failure("its certificate is not valid" if is_certificate else "it is not a valid URL")
        except aiohttp.ClientConnectorDNSError:
            return Failure("its host's name is not known", may_pass=True)
        except aiohttp.ClientError as error:
            return Failure(f"the connection failed ({type(error).__name__})", may_pass=True)

    async def _request(self, url: URL, file: Path) -> URL | None:
        """Store the reply, or return where it redirects to, which must pass the same checks."""
        proxy = self.proxies.get(url.scheme) or self.proxies.get("all")
        proxy = None if not proxy or urllib.request.proxy_bypass(f"{url.host}:{url.port}") else proxy
        proxy = proxy and (proxy if "://" in proxy else f"http://{proxy}")
        await addresses.check(url, self.settings.allow_private, is_proxied=bool(proxy))
        host, session = self.hosts[url.host], self.proxied if proxy else self.direct
        async with host.turns:
            await self._wait_for(host)
            async with session.get(url, proxy=proxy, allow_redirects=False) as reply:
                if reply.status in _REDIRECTS and "Location" in reply.headers:
                    return url.join(URL(reply.headers["Location"]))
                if reply.status != 200:
                    pause = _seconds(reply.headers.get("Retry-After", "0"))
                    host.paused_until = max(
                        host.paused_until, time.monotonic() + pause * (reply.status in _PASSING)
                    )
                    raise Refused(Failure(f"the server answered {reply.status}", reply.status in _PASSING))
                if opts_out(reply.headers.getall("X-Robots-Tag", [])):
                    raise Refused(Failure("its X-Robots-Tag forbids this use"))
                await self._store(reply, file)
                return None

    async def _wait_for(self, host: _Host) -> None:
        while (pause := host.paused_until - time.monotonic()) > 0:
            if pause > _LONGEST_PAUSE:
                raise Refused(Failure("the server asked for a long pause", may_pass=True))
            await asyncio.sleep(pause)

    async def _store(self, reply: aiohttp.ClientResponse, file: Path) -> None:
        limit = self.settings.max_megabytes * 10**6
        too_large = Refused(Failure("it is larger than fetch.max_megabytes", is_by_setting=True))
        if (reply.content_length or 0) > limit:
            raise too_large
        file.parent.mkdir(parents=True, exist_ok=True)
        partial = self.folder / f".{uuid.uuid4().hex}.partial"
        try:
            with partial.open("wb") as written:
                async for chunk in reply.content.iter_chunked(1 << 18):
                    if written.tell() + len(chunk) > limit:
                        raise too_large
                    written.write(chunk)
            partial.replace(file)
        finally:
            partial.unlink(missing_ok=True)


def opts_out(tags: Iterable[str]) -> bool:
    """A tag is a list of directives, which may follow the name of the only agent that it is meant for."""
    for tag in map(str.lower, tags):
        agent, colon, rest = tag.partition(":")
        is_addressed = bool(colon) and "," not in agent
        directives = {word.strip() for word in (rest if is_addressed else tag).split(",")}
        if (not is_addressed or agent.strip() == AGENT) and directives & _OPTING_OUT:
            return True
    return False


def _seconds(retry_after: str) -> float:
    """The header holds a number of seconds, or a date."""
    try:
        return (
            int(retry_after)
            if retry_after.isdecimal()
            else parsedate_to_datetime(retry_after).timestamp() - time.time()
        )
    except (ValueError, OverflowError):
        return 0
