"""Mounts a disk that keeps the case of names and ignores it in look-ups, as macOS's does.

    folding_disk.py STORE MOUNT

It shows the folder STORE at MOUNT, and goes into the background once that is ready.
"""

import os
import sys
from pathlib import Path

from fuse import FUSE, Operations  # type: ignore[import-untyped]

STORE = Path(sys.argv[1]).absolute()
FACTS = ("st_mode", "st_ino", "st_nlink", "st_uid", "st_gid", "st_size", "st_mtime", "st_ctime")


def stored(path: str) -> Path:
    place = STORE
    for part in Path(path).parts[1:]:
        names = os.listdir(place) if place.is_dir() else []
        place /= next((name for name in names if name.lower() == part.lower()), part)
    return place


class FoldingDisk(Operations):  # type: ignore[misc]
    def getattr(self, path: str, _handle: int | None = None) -> dict[str, float]:
        found = stored(path).lstat()
        return {name: getattr(found, name) for name in FACTS}

    def readdir(self, path: str, _handle: int) -> list[str]:
        return [".", "..", *os.listdir(stored(path))]

    def mkdir(self, path: str, mode: int) -> None:
        stored(path).mkdir(mode)

    def rmdir(self, path: str) -> None:
        stored(path).rmdir()

    def unlink(self, path: str) -> None:
        stored(path).unlink()

    def chmod(self, path: str, mode: int) -> None:
        stored(path).chmod(mode)

    def rename(self, old: str, new: str) -> None:
        source, target = stored(old), stored(new)
        source.rename(target.with_name(Path(new).name) if source == target else target)

    def truncate(self, path: str, length: int, _handle: int | None = None) -> None:
        os.truncate(stored(path), length)

    def create(self, path: str, mode: int) -> int:
        return os.open(stored(path), os.O_RDWR | os.O_CREAT, mode)

    def open(self, path: str, flags: int) -> int:
        return os.open(stored(path), flags)

    def read(self, _path: str, length: int, offset: int, handle: int) -> bytes:
        return os.pread(handle, length, offset)

    def write(self, _path: str, data: bytes, offset: int, handle: int) -> int:
        return os.pwrite(handle, data, offset)

    def release(self, _path: str, handle: int) -> None:
        os.close(handle)


FUSE(FoldingDisk(), sys.argv[2], use_ino=True, entry_timeout=0, attr_timeout=0)
