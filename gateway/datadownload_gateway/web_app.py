"""The built web app: one page, and the assets that it names."""

from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route
from starlette.staticfiles import StaticFiles

from datadownload.errors import NotFound

FOLDER = Path(__file__).with_name("static")
NOT_BUILT = "this install lacks the web app; install again with `pip install -v` to see why"

_PAGE_POLICY = (
    "default-src 'none'",
    # WebAssembly hashes downloads. A page without TLS has no other fast way.
    "script-src 'self' 'wasm-unsafe-eval'",
    # The component library writes its theme into a style element.
    "style-src 'self' 'unsafe-inline'",
    "img-src 'self' data:",
    "frame-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
)
_ASSET_HEADERS = {
    # A worker obeys the policy of its own script. Ours parse upstream files, and need nothing.
    "content-security-policy": "default-src 'none'",
    # Each name holds a hash of the content.
    "cache-control": "public, max-age=31536000, immutable",
}


def is_built() -> bool:
    return (FOLDER / "index.html").is_file()


def sign_in_link(gateway_url: str, code: str) -> str:
    """The code is in the fragment, which no proxy sees and no log keeps."""
    return f"{gateway_url}/#/sign-in/{code}"


def routes(download_origin: str | None) -> list[Route]:
    connect = " ".join(filter(None, ("connect-src 'self'", download_origin)))
    page_headers = {
        "content-security-policy": "; ".join((*_PAGE_POLICY, connect)),
        "cross-origin-opener-policy": "same-origin",
        "referrer-policy": "same-origin",
        "cache-control": "no-cache",
    }
    assets = StaticFiles(directory=FOLDER / "assets", check_dir=False)

    async def page(request: Request) -> Response:
        if not is_built():
            raise NotFound(NOT_BUILT)
        return FileResponse(FOLDER / "index.html", headers=page_headers)

    async def asset(request: Request) -> Response:
        try:
            response = await assets.get_response(request.path_params["name"], request.scope)
        except HTTPException:
            raise NotFound("the web app has no such file; reload the page") from None
        response.headers.update(_ASSET_HEADERS)
        return response

    compressed = [Middleware(GZipMiddleware, compresslevel=4)]
    return [Route("/", page), Route("/assets/{name}", asset, middleware=compressed)]
