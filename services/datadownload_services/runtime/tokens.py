"""Signed, short-lived tokens: for calls between services, and for download links."""

from dataclasses import dataclass
from datetime import timedelta

import jwt
from google.protobuf.message import Message

from datadownload import routes, v1
from datadownload.errors import Unauthenticated
from datadownload_services.runtime.clock import timestamp, utc_now

# Marks a user's token, which is random rather than signed.
USER_TOKEN_PREFIX = "dd_"

_ALGORITHM = "HS256"
_SERVICE_TOKEN_TTL = timedelta(minutes=2)


@dataclass(frozen=True)
class Signed:
    """What a signed token says. It has a service or a URL."""

    service: str
    user_id: str
    url: str


class Signer:
    def __init__(self, secret: str, link_ttl: float) -> None:
        self._secret = secret
        self.link_ttl = timedelta(seconds=link_ttl)

    def service_token(self, service: str, user_id: str) -> str:
        claims = {"service": service, "sub": user_id, "exp": utc_now() + _SERVICE_TOKEN_TTL}
        return jwt.encode(claims, self._secret, _ALGORITHM)

    def link(self, user_id: str, request: Message) -> v1.Link:
        """A link that makes exactly this request, in any range, as this user."""
        url, expires = routes.url_for(request), (utc_now() + self.link_ttl).replace(microsecond=0)
        token = jwt.encode({"url": url, "sub": user_id, "exp": expires}, self._secret, _ALGORITHM)
        return v1.Link(
            url=f"{url}{'&' if '?' in url else '?'}signature={token}",
            expire_time=timestamp(expires),
        )

    def verify(self, token: str) -> Signed:
        try:
            claims = jwt.decode(token, self._secret, [_ALGORITHM], options={"require": ["exp"]})
        except jwt.ExpiredSignatureError:
            raise Unauthenticated("the link or token has expired", reason="EXPIRED") from None
        except jwt.InvalidTokenError:
            raise Unauthenticated("the token is not valid") from None
        return Signed(claims.get("service", ""), claims.get("sub", ""), claims.get("url", ""))
