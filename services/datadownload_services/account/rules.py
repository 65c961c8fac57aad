"""Pure rules for names, passwords and grants."""

import re
from collections.abc import Iterable

from datadownload.errors import InvalidArgument
from datadownload_services.kinds.registry import Kinds

ME = "me"
MAX_GRANTS = 10_000

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}")
_PASSWORD_LENGTHS = range(10, 1025)
_MAX_GRANT = 256


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise InvalidArgument.of(
            "name", 'use 1 to 64 letters, digits and "_.@-", starting with a letter or digit'
        )
    if name.lower() == ME:
        raise InvalidArgument.of("name", f'"{ME}" stands for the caller; choose another')


def check_password(password: str) -> None:
    if len(password) not in _PASSWORD_LENGTHS:
        shortest, longest = _PASSWORD_LENGTHS[0], _PASSWORD_LENGTHS[-1]
        raise InvalidArgument.of("password", f"must have {shortest} to {longest:,} characters")


def checked_grants(grants: Iterable[str], kinds: Kinds, field: str) -> list[str]:
    unique = sorted(set(grants))
    if len(unique) > MAX_GRANTS:
        raise InvalidArgument.of(field, f"a user can have at most {MAX_GRANTS:,} grants")
    for grant in unique:
        kind, _, subject = grant.partition(":")
        if not subject or len(grant) > _MAX_GRANT:
            raise InvalidArgument.of(field, f"{grant[:60]!r} is not KIND:SERIAL or KIND:*")
        kinds.get(kind, field)
    return unique
