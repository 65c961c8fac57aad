"""Whose share a request counts against. The services still judge each call."""

from datadownload import v1
from datadownload.errors import PermissionDenied
from datadownload.v1.stubs import AccountService

# USER_AI and the services, whose tokens are good but may not read a user.
AGENTS = "agents"


async def sender(accounts: AccountService) -> str:
    """Raises unless the token that `accounts` sends is good."""
    try:
        return (await accounts.get_user(v1.GetUserRequest(name="me"))).id
    except PermissionDenied:
        return AGENTS
