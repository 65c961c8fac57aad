"""What TaskService needs from an upstream."""

from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from datadownload import v1
from datadownload_services.kinds.kind import Kind

Parts = AsyncGenerator[v1.BodyPart, None]
# A source enters this for as long as it only waits for a device to upload.
WhileUploading = Callable[[], AbstractAsyncContextManager[object]]

MAX_LISTED_FILES = 10_000


@dataclass(frozen=True)
class Site:
    # None if the upstream gives no usable one.
    zone: v1.Zone | None
    devices: tuple[v1.Device, ...]


class SourceError(Exception):
    """A request that failed. The message is shown to users, so it holds no URL or credential."""

    outcome = "upstream_unavailable"

    def __init__(self, reason: str, *, retryable: bool = True, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retryable = retryable
        self.retry_after = retry_after


class TimedOut(SourceError):
    outcome = "upstream_timeout"


class Rejected(SourceError):
    outcome = "upstream_rejected"

    def __init__(self, reason: str) -> None:
        super().__init__(reason, retryable=False)


class Invalid(SourceError):
    outcome = "upstream_invalid"

    def __init__(self, reason: str, *, retryable: bool = False) -> None:
        super().__init__(reason, retryable=retryable)


class Source(Protocol):
    """Every call raises SourceError if it cannot give a whole answer."""

    identity: v1.SourceIdentity
    dev_types: Sequence[int]

    async def site(self, serial: str) -> Site | None:
        """None if the upstream does not know the site."""

    def fetch(self, kind: Kind, unit: v1.Unit, uploading: WhileUploading) -> Parts:
        """A unit's body, or its listing if it is a list of files. No parts means no data."""

    def fetch_listed(
        self, kind: Kind, unit: v1.Unit, file: v1.ListedFile, uploading: WhileUploading
    ) -> Parts:
        """One file of a listing. It always has parts, since none would mean an empty listing."""
