"""Runs a program as `nobody`, for PostgreSQL, which refuses to run as root.

Root's cache and data directory are usually inside folders that only root may enter. The program
therefore keeps one Linux capability, to get through them. Unlike a user namespace, that is
allowed in ordinary containers, and unlike an inherited descriptor it survives PostgreSQL's habit
of resolving its own path.

This file is also run as a script, so it imports only the standard library.
"""

import ctypes
import os
import sys
from collections.abc import Sequence
from pathlib import Path

NOBODY = 65534

_CAP_DAC_OVERRIDE, _CAP_DAC_READ_SEARCH = 1, 2
_PR_CAPBSET_READ, _PR_SET_SECUREBITS, _PR_SET_NO_NEW_PRIVS, _PR_CAP_AMBIENT = 23, 28, 38, 47
_PR_CAP_AMBIENT_RAISE = 2
_SECBIT_NO_SETUID_FIXUP = 1 << 2
_CAPABILITY_VERSION_3 = 0x20080522


def as_nobody(command: Sequence[str | Path]) -> list[str | Path]:
    return [sys.executable, "-I", "-S", __file__, *command]


def _become_nobody() -> None:
    libc = ctypes.CDLL(None, use_errno=True)

    def checked(result: int) -> int:
        if result < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return result

    def prctl(option: int, first: int, second: int = 0) -> int:
        return checked(libc.prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))))

    # Docker's default set lacks the narrower capability, which allows no writes.
    narrow = prctl(_PR_CAPBSET_READ, _CAP_DAC_READ_SEARCH)
    capability = _CAP_DAC_READ_SEARCH if narrow else _CAP_DAC_OVERRIDE
    # Without this, setuid() drops the capability, and access() ignores it.
    prctl(_PR_SET_SECUREBITS, _SECBIT_NO_SETUID_FIXUP)
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    effective_permitted_inheritable = (ctypes.c_uint32 * 6)(*[1 << capability] * 3)
    checked(libc.capset(header, effective_permitted_inheritable))
    prctl(_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE, capability)
    prctl(_PR_SET_NO_NEW_PRIVS, 1)


if __name__ == "__main__":
    try:
        _become_nobody()
    except OSError as error:
        sys.exit(f"Error: root cannot become nobody here ({error}): run as an ordinary user")
    os.execv(sys.argv[1], sys.argv[1:])
