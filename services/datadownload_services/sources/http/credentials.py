"""The headers that go to the source's own origin, and the sign-in that renews their token."""

import asyncio
import hashlib
import re
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from datadownload_services.runtime.settings import bad_setting
from datadownload_services.sources.errors import Rejected, SourceError
from datadownload_services.sources.http.expressions import Expression
from datadownload_services.sources.http.requests import Request, RequestTemplate
from datadownload_services.sources.http.settings import HttpSettings
from datadownload_services.sources.sharing import Sharing
from datadownload_services.sources.templates import Secrets, Template

# Sends a request without a token, and gives the reply's JSON.
Ask = Callable[[Request], Awaitable[Any]]

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# A wrong password is not tried again for this long, or a task's items would lock the account.
_REFUSAL_STANDS = 30


class Credentials:
    def __init__(self, base: str, settings: HttpSettings, key: str, secrets: Secrets) -> None:
        self._secrets = secrets
        for table in ("headers", "sign_in.form", "sign_in.body"):
            secrets.add_variables(f"{key}.{table}")
        self._header = settings.token_header
        bearer = "Bearer " if self._header.lower() == "authorization" else ""
        self._prefix = bearer if settings.token_prefix is None else settings.token_prefix
        self.token = secrets.add(settings.token.get_secret_value()) if settings.token else ""
        _check_header(self._header, self._prefix, f"{key}.token_header")
        _check_header(self._header, self.token, f"{key}.token")
        self._fixed = {}
        for name, text in settings.headers.items():
            self._fixed[name] = Template(text, f"{key}.headers.{name}", (), secrets).render({})
            _check_header(name, self._fixed[name], f"{key}.headers.{name}")
        self.signs_in = settings.sign_in is not None
        self.expired_statuses = settings.sign_in.expired_statuses if settings.sign_in else ()
        if settings.sign_in:
            template = RequestTemplate(base, settings.sign_in, f"{key}.sign_in", (), secrets)
            self._request = template.request({})
            self._token_in_reply = Expression(settings.sign_in.token, f"{key}.sign_in.token")
        self._renewing = asyncio.Lock()
        self._refusal, self._refused_until = "", 0.0

    def headers(self, token: str) -> dict[str, str]:
        return {**self._fixed, self._header: self._prefix + token} if token else self._fixed

    def token_in(self, reply: Any) -> str:
        token = self._token_in_reply.find(reply)
        return token if isinstance(token, str) and token.isprintable() else ""

    async def renew(self, refused: str, sharing: Sharing, ask: Ask) -> None:
        async with self._renewing:
            if self.token != refused:
                return
            if time.monotonic() < self._refused_until:
                raise Rejected(self._refusal)
            request = self._request
            account = hashlib.sha256(repr((request.url, request.body, self._fixed)).encode())
            token = await sharing.token(account.hexdigest(), refused, partial(self._sign_in, ask))
            self.token = self._secrets.add(token)

    async def _sign_in(self, ask: Ask) -> str:
        try:
            reply = await ask(self._request)
            if not (token := self.token_in(reply)):
                raise self._token_in_reply.lacking("token", reply)
        except SourceError as error:
            if error.retryable:
                raise
            self._refusal = f"signing in failed: {error}"
            self._refused_until = time.monotonic() + _REFUSAL_STANDS
            raise Rejected(self._refusal, detail=error.detail) from None
        return token


def _check_header(name: str, value: str, key: str) -> None:
    if not _HEADER_NAME.fullmatch(name) or not value.isprintable():
        raise bad_setting(key, "it has a character that no header can hold")
