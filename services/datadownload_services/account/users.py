"""Users, and what admins change about them."""

from pymongo.errors import DuplicateKeyError

from datadownload import v1
from datadownload.errors import AlreadyExists, FailedPrecondition, NotFound, PermissionDenied
from datadownload_services.account import rules
from datadownload_services.account.passwords import Passwords
from datadownload_services.account.store.events import AuditLog
from datadownload_services.account.store.sign_in_codes import SignInCodes
from datadownload_services.account.store.tokens import Tokens
from datadownload_services.kinds.registry import Kinds
from datadownload_services.runtime import division_codes
from datadownload_services.runtime.clock import Clock, timestamp
from datadownload_services.runtime.ids import new_id
from datadownload_services.runtime.rpc.access import AGENT_USER
from datadownload_services.runtime.rpc.paging import Page
from datadownload_services.runtime.stores.mongo import (
    Collection,
    Mongo,
    Record,
    Session,
    find,
    index,
    literal_pattern,
)

USER_INDEX = index("name", "name_key", unique=True)


class Users:
    def __init__(
        self,
        mongo: Mongo,
        records: Collection,
        kinds: Kinds,
        passwords: Passwords,
        tokens: Tokens,
        codes: SignInCodes,
        audit: AuditLog,
        clock: Clock,
    ) -> None:
        self.records = records
        self._mongo = mongo
        self._kinds = kinds
        self._passwords = passwords
        self._tokens = tokens
        self._codes = codes
        self._audit = audit
        self._clock = clock

    async def find(self, name: str, session: Session | None = None) -> Record | None:
        return await self.records.find_one({"name_key": name.lower()}, session=session)

    async def named(self, name: str, caller: v1.User, session: Session | None = None) -> Record:
        """The user that a request names, if the caller may act on them."""
        name = caller.name if name.lower() == rules.ME else name
        if name.lower() != caller.name.lower() and not caller.admin:
            raise PermissionDenied("only an admin may act on another user")
        if record := await self.find(name, session):
            return record
        raise NotFound(f"there is no user {name[:64]!r}")

    async def ensure(self, name: str, **fields: object) -> Record:
        """A built-in user, with these fields."""
        fresh = {key: value for key, value in self._new(name).items() if key not in fields}
        before: Record | None = await self.records.find_one_and_update(
            {"name_key": name.lower()}, {"$set": fields, "$setOnInsert": fresh}, upsert=True
        )
        return (before or fresh) | fields

    async def enabled_admin(self, name: str) -> Record:
        admin = await self.ensure(name, admin=True)

        async def enable(session: Session) -> None:
            disabled, change = {"_id": admin["_id"], "disabled": True}, {"disabled": False}
            if await self.records.find_one_and_update(disabled, {"$set": change}, session=session):
                await self.end_credentials(admin["_id"], session)

        await self._mongo.transaction(enable)
        return admin

    async def end_credentials(self, user_id: str, session: Session) -> None:
        await self._tokens.revoke(user_id, session)
        await self._codes.withdraw(user_id, session)

    async def create(self, request: v1.CreateUserRequest, caller: v1.User) -> Record:
        rules.check_name(request.name)
        grants = rules.within_limit(rules.read_grants(request.grants, self._kinds, "grants"))
        record = {**self._new(request.name), "admin": request.admin, "grants": grants}
        record["division"] = _checked_division(request.division)
        if request.password:
            rules.check_password(request.password)
            record["password"] = await self._passwords.hash(request.password)

        async def steps(session: Session) -> None:
            await self.records.insert_one(record, session=session)
            division = [f"division={request.division}"] * bool(request.division)
            detail = " ".join(["admin"] * request.admin + division + grants)
            await self._audit.note(caller, "user.create", request.name, detail, session)

        try:
            await self._mongo.transaction(steps)
        except DuplicateKeyError:
            raise AlreadyExists(f"name: there is a user called {request.name!r} already") from None
        return record

    async def update(self, request: v1.UpdateUserRequest, caller: v1.User) -> Record:
        flags = {f: getattr(request, f) for f in ("admin", "disabled") if request.HasField(f)}
        changes = [f"{name}={str(value).lower()}" for name, value in flags.items()]
        if request.HasField("division"):
            flags["division"] = _checked_division(request.division)
            changes.append(f"division={request.division}")
        changes += [f"+{grant}" for grant in request.add_grants]
        changes += [f"-{grant}" for grant in request.remove_grants]

        async def steps(session: Session) -> Record:
            before = await self.named(request.name, caller, session)
            held, removed = set(before["grants"]), set(request.remove_grants)
            removed |= rules.read_grants(removed - held, self._kinds, "removeGrants")
            added = rules.read_grants(set(request.add_grants) - held, self._kinds, "addGrants")
            fields = {**flags, "grants": rules.within_limit((held | added) - removed, "addGrants")}
            after = {**before, **fields}
            if after["_id"] == caller.id and (after["disabled"] or not after["admin"]):
                raise FailedPrecondition("admins cannot disable or demote themselves")
            if after["name"] == AGENT_USER and after["admin"]:
                raise FailedPrecondition(f"{AGENT_USER} cannot be an admin")
            await self.records.update_one({"_id": after["_id"]}, {"$set": fields}, session=session)
            # Until now, its tokens could tell their holders that the user is disabled.
            if before["disabled"] and not after["disabled"]:
                await self.end_credentials(after["_id"], session)
            await self._audit.note(caller, "user.update", after["name"], " ".join(changes), session)
            return after

        return await self._mongo.transaction(steps)

    async def page(self, request: v1.ListUsersRequest) -> v1.ListUsersResponse:
        page = Page.of(request)
        query = {f: getattr(request, f) for f in ("admin", "disabled") if request.HasField(f)}
        prefix = "^" + literal_pattern(request.name_prefix[:65].lower())
        query["name_key"] = {"$gt": page.cursor, "$regex": prefix}
        found = await find(self.records, query, sort="name_key", limit=page.probe)
        records, token = page.cut(found, lambda record: record["name_key"])
        return v1.ListUsersResponse(users=map(user_message, records), next_page_token=token)

    def _new(self, name: str) -> Record:
        now = self._clock()
        return {
            "_id": new_id(now),
            "name": name,
            "name_key": name.lower(),
            "admin": False,
            "disabled": False,
            "grants": [],
            "division": "",
            "created_at": now,
        }


def _checked_division(code: str) -> str:
    if code:
        division_codes.check(code, "division")
    return code


def user_message(record: Record) -> v1.User:
    return v1.User(
        id=record["_id"],
        name=record["name"],
        admin=record["admin"],
        grants=record["grants"],
        division=record["division"],
        disabled=record["disabled"],
        has_password="password" in record,
        create_time=timestamp(record["created_at"]),
    )
