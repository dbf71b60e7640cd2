"""Where a source lies: on a local disk, or on a server that fsspec reaches."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from bigcell.errors import InputError
from bigcell.settings import is_url

_EXTRAS = {"s3": "s3", "http": "http", "https": "http"}
_VERSION_KEYS = ("ETag", "etag", "LastModified", "Last-Modified", "last_modified", "mtime", "updated", "created")
_READ_AHEAD = 2**18


@dataclass(frozen=True)
class Remote:
    """The part of `Path` that readers use. It holds no credentials: fsspec finds those in the environment."""

    url: str

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "Remote":
        return Remote(f"{self.url}/{name}".rstrip("/"))

    @property
    def parent(self) -> "Remote":
        return Remote(self.url.rpartition("/")[0])

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def is_http(self) -> bool:
        return self.url.startswith("http")

    @property
    def options(self) -> dict[str, Any]:
        """A listing that is kept would hide new frames. For HTTP, the environment gives proxies and .netrc."""
        return {"use_listings_cache": False} | ({"client_kwargs": {"trust_env": True}} if self.is_http else {})

    @property
    def system(self) -> Any:
        import fsspec

        scheme = urlsplit(self.url).scheme
        try:
            return fsspec.core.url_to_fs(self.url, **self.options)[0]
        except ImportError as error:
            if scheme in _EXTRAS:
                raise missing_extra(self, _EXTRAS[scheme]) from None
            raise InputError(f"{self} cannot be opened. {error}") from None

    def is_file(self) -> bool:
        return status(self) is not None

    def open(self, mode: str) -> Any:
        return self.system.open(self.url, mode, block_size=_READ_AHEAD, cache_type="readahead")

    def read_bytes(self) -> bytes:
        return bytes(self.system.cat_file(self.url))


Location = Path | Remote


class Status(NamedTuple):
    size: int
    version: str  # changes with the content, and stays when the file is moved
    modified: float | None  # seconds since 1970


def locate(source: str | os.PathLike[str]) -> Location:
    if not is_url(source):
        return Path(os.path.abspath(Path(source).expanduser()))  # noqa: PTH100 (links keep their names)
    parts = urlsplit(str(source))
    if parts.scheme == "file":
        return locate(url2pathname(parts.path))
    if "@" in parts.netloc or parts.query:
        raise InputError(
            "That address holds a user, a password or a query, which would be saved in the result. Leave it out, "
            "and give credentials as usual: in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, ~/.aws or ~/.netrc."
        )
    return Remote(str(source).rstrip("/"))


def status(file: Location | str) -> Status | None:
    """None if there is no such file."""
    try:
        if isinstance(file, Remote):
            info = file.system.info(file.url)
            return remote_status(info) if info["type"] == "file" else None
        found = os.stat(file)  # noqa: PTH116 (a Path for each of a million chunks would take longer than this call)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return Status(found.st_size, f"{found.st_size} {found.st_mtime_ns}", found.st_mtime)


def remote_status(info: dict[str, Any]) -> Status:
    modified = info.get("LastModified")
    version = next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), "")
    size = info.get("size") or 0
    return Status(size, f"{size} {version}", modified.timestamp() if isinstance(modified, datetime) else None)


def file_stamp(file: Location) -> str:
    found = status(file)
    return found.version if found else "absent"


def digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()[:32]


def cause(error: BaseException) -> str:
    """In one short line, and without the query of any address, since a signed one is a credential."""
    text = re.sub(r"(://[^\s?]*)\?\S+", r"\1", " ".join(str(error).split())).partition(" [")[0]
    return text[:300] if text and not isinstance(error, LookupError) else f"{type(error).__name__} {text}".strip()


def missing_extra(location: Location, extra: str) -> InputError:
    return InputError(
        f'Reading {location} needs the extra bigcell[{extra}]. In your clone of bigcell, run: pip install ".[{extra}]"'
    )


@contextmanager
def opening(location: Location, kind: str) -> Iterator[None]:
    """Explains whatever a library raises on a damaged file; each has errors of its own."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, PermissionError):
            remedy = "Check its permissions" + " and your credentials" * isinstance(location, Remote)
            raise InputError(f"{location} cannot be opened ({cause(error)}). {remedy}.") from None
        remedy = "It may be cut short, or of another type. Copy or export it again"
        if isinstance(location, Remote):
            remedy = "Check the address and your credentials"
        raise InputError(f"{location} is not a readable {kind} ({cause(error)}). {remedy}.") from None
