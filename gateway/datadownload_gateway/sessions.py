"""Signs a browser in and out: AccountService's calls, with the token in a cookie."""

from contextlib import suppress

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from datadownload import v1
from datadownload.errors import NotFound, Unauthenticated
from datadownload_gateway import bodies, cookie
from datadownload_gateway.transcoder import Transcoder


def route(transcoder: Transcoder) -> Route:
    async def sign_in(http: Request) -> v1.IssuedToken:
        request = v1.SignInRequest()
        await bodies.decode(await bodies.read_body(http), request)
        return await transcoder.accounts(http, "").sign_in(request)

    async def sign_out(http: Request) -> None:
        held = cookie.read(http)
        revoke = v1.RevokeTokenRequest(name="me", id=held.id)
        # Either means that the sign-in has ended already.
        with suppress(Unauthenticated, NotFound):
            await transcoder.accounts(http, held.token).revoke_token(revoke)

    async def change(http: Request) -> Response:
        # Also without a cookie, or another site could sign a visitor in as somebody else.
        cookie.require_csrf_header(http)
        response = Response(status_code=204)
        cookie.give(response, http, await (sign_in if http.method == "POST" else sign_out)(http))
        return response

    return Route("/api/session", change, methods=["POST", "DELETE"])
