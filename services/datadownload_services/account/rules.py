"""Pure rules for names, passwords, grants and the lives of tokens."""

import re
from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta

from datadownload import v1
from datadownload.errors import InvalidArgument
from datadownload_services.kinds.registry import Kinds

ME = "me"
MAX_GRANTS = 10_000
RECENT_SIGN_IN = timedelta(minutes=15)

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}")
_PASSWORD_LENGTHS = range(10, 1025)
_MAX_GRANT = 256
_PLAIN = re.compile(r'\*|[^\s,;，；、*"“”]+')
_QUOTED = re.compile(r'"(\S(?:.*\S)?)"')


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


def read_grants(grants: Iterable[str], kinds: Kinds, field: str) -> set[str]:
    """As they are stored. One that looks like a list or a pattern would match nothing."""
    found = set()
    for grant in within_limit(set(grants), field):
        kind, _, subject = grant.partition(":")
        if not subject or len(grant) > _MAX_GRANT:
            raise InvalidArgument.of(field, f"{grant[:60]!r} is not KIND:SERIAL or KIND:*")
        kinds.get(kind, field)
        quoted = _QUOTED.fullmatch(subject)
        if not (subject.isprintable() and (quoted or _PLAIN.fullmatch(subject))):
            raise InvalidArgument.of(
                field,
                f"{grant[:60]!r} would match nothing; name one serial or *, with no space, or put "
                "a serial that has a space, a comma, a semicolon or a star in double quotes",
            )
        found.add(f"{kind}:{quoted[1] if quoted else subject}")
    return found


def within_limit(grants: Collection[str], field: str = "grants") -> list[str]:
    if len(grants) > MAX_GRANTS:
        raise InvalidArgument.of(field, f"a user can have at most {MAX_GRANTS:,} grants")
    return sorted(grants)


def has_just_signed_in(credential: v1.Token, now: datetime) -> bool:
    return credential.sign_in and now - credential.create_time.ToDatetime(UTC) < RECENT_SIGN_IN


def outlasts(ttl: timedelta, credential: v1.Token, now: datetime) -> bool:
    """A `ttl` of zero is for ever."""
    expires = credential.HasField("expire_time")
    return expires and (not ttl or now + ttl > credential.expire_time.ToDatetime(UTC))
