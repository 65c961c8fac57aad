"""How a request to an upstream fails."""


class SourceError(Exception):
    """A request that failed. The message is shown to users, so it holds no URL or credential.

    `detail` is for the operator: it may name a path or a table, but no credential either.
    """

    outcome = "upstream_unavailable"

    def __init__(
        self, reason: str, *, retryable: bool = True, retry_after: float = 0, detail: str = ""
    ) -> None:
        super().__init__(reason)
        self.retryable = retryable
        self.retry_after = retry_after
        self.detail = detail


class TimedOut(SourceError):
    outcome = "upstream_timeout"


class Rejected(SourceError):
    outcome = "upstream_rejected"

    def __init__(self, reason: str, *, detail: str = "") -> None:
        super().__init__(reason, retryable=False, detail=detail)


class Invalid(SourceError):
    outcome = "upstream_invalid"

    def __init__(self, reason: str, *, retryable: bool = False, detail: str = "") -> None:
        super().__init__(reason, retryable=retryable, detail=detail)
