"""Where webhooks may go, as pure rules."""

from collections.abc import Collection

from yarl import URL

from datadownload.errors import InvalidArgument
from datadownload_services.runtime.lengths import check_length

_MAX_URL = 2000


def target(text: str, hosts: Collection[str]) -> URL:
    """The request is made from this very object, so no second parser can read another host."""
    check_length("url", text, _MAX_URL)
    try:
        url = URL(text)
        host = url.host_subcomponent
    except ValueError:
        url, host = URL(), None
    if not (host and url.scheme in ("http", "https") and text.isprintable()) or " " in text:
        raise InvalidArgument.of("url", "is not a URL such as https://example.com/hook").because(
            "BAD_URL"
        )
    if "@" in url.raw_authority:
        raise InvalidArgument.of(
            "url", "holds a name or a password; check the signature instead"
        ).because("URL_WITH_PASSWORD")
    place = f"{host}:{url.port}"
    if not (place in hosts or (url.is_default_port() and host in hosts)):
        raise InvalidArgument.of(
            "url",
            f"webhooks may not go to {host if url.is_default_port() else place}; an operator"
            " allows a host with the setting webhooks.hosts",
        ).because("HOST_NOT_ALLOWED")
    return url
