"""The cookie in which a browser keeps its token, out of the reach of scripts."""

from datetime import UTC

from starlette.requests import Request
from starlette.responses import Response

from datadownload import v1
from datadownload.errors import PermissionDenied

NAME = "datadownload_session"
CSRF_HEADER = "DataDownload-CSRF"


def give(response: Response, http: Request, issued: v1.IssuedToken | None) -> None:
    """None takes the cookie away."""
    response.set_cookie(
        NAME,
        f"{issued.id}.{issued.token}" if issued else "",
        expires=issued and issued.expire_time.ToDatetime(UTC),
        max_age=None if issued else 0,
        # A browser then takes the route's own folder, which holds under a proxy's path prefix.
        path=None,
        # TLS ends at a proxy, so only the browser can say that it is in use.
        secure=http.headers.get("origin", "").startswith("https://"),
        httponly=True,
        samesite="strict",
    )


def read(http: Request) -> v1.IssuedToken:
    """Empty without a cookie, or if another origin made the browser send it."""
    # SameSite lets the cookie through from another port or subdomain.
    foreign = http.headers.get("sec-fetch-site") in ("same-site", "cross-site")
    if foreign or NAME not in http.cookies:
        return v1.IssuedToken()
    if http.method not in ("GET", "HEAD"):
        require_csrf_header(http)
    token_id, _, token = http.cookies[NAME].partition(".")
    return v1.IssuedToken(id=token_id, token=token)


def require_csrf_header(http: Request) -> None:
    """Another origin can add a header only after a CORS preflight, which is never granted."""
    if CSRF_HEADER not in http.headers:
        raise PermissionDenied(
            f"a change that uses the cookie needs the header {CSRF_HEADER}",
            reason="CSRF_HEADER_MISSING",
        )
