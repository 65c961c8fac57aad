"""Puts AccountService together."""

from datadownload.v1 import stubs
from datadownload_services.account.credentials import Credentials
from datadownload_services.account.passwords import Passwords
from datadownload_services.account.records import User
from datadownload_services.account.rpc import AccountRpc
from datadownload_services.account.store.events import AuditLog, Notifications
from datadownload_services.account.store.guesses import Guesses
from datadownload_services.account.store.sign_in_codes import SignInCodes
from datadownload_services.account.store.tokens import Tokens
from datadownload_services.account.store.users import UserStore
from datadownload_services.account.users import Users
from datadownload_services.kinds.registry import load_kinds
from datadownload_services.runtime.process import Process
from datadownload_services.runtime.rpc.access import AGENT_USER
from datadownload_services.runtime.rpc.server import Service


async def service(process: Process) -> Service:
    mongo, clock, settings = await process.mongo(), process.clock, process.settings
    audit, notifications = await AuditLog.open(mongo, clock), await Notifications.open(mongo)
    store, passwords = await UserStore.open(mongo), Passwords(await Guesses.open(mongo), clock)
    tokens, codes = await Tokens.open(mongo, store, clock), await SignInCodes.open(mongo, clock)
    users = Users(mongo, store, load_kinds(settings), passwords, tokens, codes, audit, clock)
    await store.ensure(User.new(AGENT_USER, clock(), admin=False))
    credentials = Credentials(
        mongo, store, users, tokens, codes, passwords, audit, clock, settings.accounts.sign_in_ttl
    )
    return Service(
        stubs.AccountService.DESCRIPTOR,
        AccountRpc(store, users, tokens, credentials, audit, notifications, process.signer),
        process.gatekeeper("account"),
        [mongo.ping],
    )
