"""Vectors that all of a user's runs share. Each is a file, so runs need no lock, and any may be deleted."""

import os
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from .files import atomic


class SharedVectors:
    def __init__(self, name: str) -> None:
        self.folder = Path(os.environ.get("CAPRO_CACHE") or user_cache_path("capro")).expanduser() / name

    def get(self, key: str) -> np.ndarray | None:
        """A damaged file counts as none."""
        with suppress(OSError):
            stored = self._file(key).read_bytes()
            if (numbers := stored[4:]) and stored[:4] == _checksum(numbers):
                return np.frombuffer(numbers, "<f4")
        return None

    def put(self, key: str, vector: np.ndarray) -> None:
        """A folder that cannot be written only costs the next run some time."""
        numbers = vector.astype("<f4").tobytes()
        with suppress(OSError), atomic(self._file(key)) as partial:
            partial.write_bytes(_checksum(numbers) + numbers)

    def _file(self, key: str) -> Path:
        return self.folder / key[:2] / key


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)
