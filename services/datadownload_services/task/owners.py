"""What the owner of a task may have now."""

from collections.abc import Iterable

from datadownload import v1
from datadownload.errors import Unauthenticated
from datadownload.v1 import stubs
from datadownload_services.kinds.kind import Kind
from datadownload_services.task.records import Problem


class Owners:
    def __init__(self, accounts: stubs.AccountService) -> None:
        self._accounts = accounts

    async def rights(self, owner_id: str, kinds: Iterable[Kind]) -> v1.User:
        """The owner as they are now, if any of the kinds asks. A disabled one has no grants."""
        if not any(kind.restricted for kind in kinds):
            return v1.User()
        try:
            return await self._accounts.authenticate(v1.AuthenticateRequest(user_id=owner_id))
        except Unauthenticated:
            return v1.User()

    async def is_disabled(self, owner_id: str) -> bool:
        try:
            await self._accounts.authenticate(v1.AuthenticateRequest(user_id=owner_id))
        except Unauthenticated as error:
            return error.reason == "USER_DISABLED"
        return False


def refusal(kind: Kind, user: v1.User, unit: v1.Unit) -> Problem | None:
    return None if kind.permits(user, unit) else Problem("forbidden", "plan", kind.refusal(unit))
