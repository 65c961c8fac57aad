"""Puts AccountService together."""

from datadownload.v1 import stubs
from datadownload_services.account.credentials import Credentials
from datadownload_services.account.passwords import Passwords
from datadownload_services.account.rpc import AccountRpc
from datadownload_services.account.store.events import AuditLog, Notifications
from datadownload_services.account.store.sign_in_codes import SignInCodes
from datadownload_services.account.store.tokens import Tokens
from datadownload_services.account.users import USER_INDEX, Users
from datadownload_services.kinds.registry import load_kinds
from datadownload_services.runtime.process import Process
from datadownload_services.runtime.rpc.access import AGENT_USER
from datadownload_services.runtime.rpc.server import Service


async def service(process: Process) -> Service:
    mongo, clock, settings = await process.mongo(), process.clock, process.settings
    audit, notifications = await AuditLog.open(mongo, clock), await Notifications.open(mongo)
    passwords, tokens = await Passwords.open(mongo, clock), await Tokens.open(mongo, clock)
    records = await mongo.collection("User", USER_INDEX)
    codes, sign_in_ttl = await SignInCodes.open(mongo, clock), settings.accounts.sign_in_ttl
    users = Users(mongo, records, load_kinds(settings), passwords, tokens, codes, audit, clock)
    await users.ensure(AGENT_USER, admin=False)
    credentials = Credentials(mongo, users, tokens, codes, passwords, audit, clock, sign_in_ttl)
    return Service(
        stubs.AccountService.DESCRIPTOR,
        AccountRpc(users, tokens, credentials, audit, notifications, process.signer),
        process.gatekeeper("account"),
        [mongo.ping],
    )
