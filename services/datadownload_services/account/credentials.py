"""How users prove who they are: signing in, passwords and tokens."""

from dataclasses import replace
from datetime import UTC, timedelta
from functools import partial

from datadownload import v1
from datadownload.errors import (
    FailedPrecondition,
    InvalidArgument,
    NotFound,
    PermissionDenied,
    Unauthenticated,
)
from datadownload_services.account import rights, rules
from datadownload_services.account.passwords import Passwords
from datadownload_services.account.records import Origin, Token
from datadownload_services.account.store.events import SIGN_IN, SIGN_IN_FAILED, AuditLog
from datadownload_services.account.store.sign_in_codes import SignInCodes
from datadownload_services.account.store.tokens import Tokens
from datadownload_services.account.store.users import UserStore
from datadownload_services.account.users import FIRST_ADMIN, Users
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.lengths import check_length
from datadownload_services.runtime.rpc.access import AGENT_USER
from datadownload_services.runtime.settings import DAY
from datadownload_services.runtime.stores.mongo import Mongo, Session

_OPERATOR = v1.User(name="(operator)")
_WRONG = partial(Unauthenticated, "the name or the password is wrong", reason="WRONG_PASSWORD")
_DEAD = partial(Unauthenticated, "the token is not valid: it is unknown, expired or revoked")
_SIGN_IN_AGAIN = partial(PermissionDenied, reason="SIGN_IN_AGAIN")
_BY_CODE = "by a one-time code"
_MAX_LABEL = 200
_MAX_MAKERS = 1000
_MAX_TTL_DAYS = 36_500


class Credentials:
    def __init__(
        self,
        mongo: Mongo,
        store: UserStore,
        users: Users,
        tokens: Tokens,
        codes: SignInCodes,
        passwords: Passwords,
        audit: AuditLog,
        clock: Clock,
        sign_in_ttl: float,
    ) -> None:
        self._mongo = mongo
        self._store = store
        self._users = users
        self._tokens = tokens
        self._codes = codes
        self._passwords = passwords
        self._audit = audit
        self._clock = clock
        self._sign_in_ttl = timedelta(seconds=sign_in_ttl)

    async def authenticate(self, request: v1.AuthenticateRequest) -> v1.User:
        user_id, _, via = request.user_id.partition("/")
        if user_id and not via:
            token, holder = None, await self._store.by_id(user_id)
        else:
            found = await self._tokens.with_holder(via or request.token_id, request.token)
            token, holder = found or (None, None)
        if not holder:
            raise _DEAD()
        if holder.disabled:
            raise Unauthenticated(f"the user {holder.name} is disabled", reason="USER_DISABLED")
        return rights.acting_with(holder, token)

    async def holder_of(self, token_id: str) -> v1.User:
        return await self.authenticate(v1.AuthenticateRequest(token_id=token_id))

    async def sign_in(self, name: str, password: str) -> v1.IssuedToken:
        name = name.strip()[:65]
        known = await self._store.by_name(name)
        user = known.message if known else v1.User(name=name)
        stored = known.password if known and not known.disabled else ""
        if not await self._passwords.matches(name.lower(), password, stored):
            await self._audit.note(user, SIGN_IN_FAILED, user.name)
            raise _WRONG()

        async def steps(session: Session) -> v1.IssuedToken:
            if not (known and await self._store.note_sign_in(known, session)):
                raise _WRONG()
            await self._audit.note(user, SIGN_IN, user.name, session=session)
            return await self._tokens.issue(user.id, Origin.SIGN_IN, "", self._sign_in_ttl, session)

        return await self._mongo.transaction(steps)

    async def sign_in_with_code(self, code: str) -> v1.IssuedToken:
        async def steps(session: Session) -> v1.IssuedToken | None:
            known = await self._store.by_id(await self._codes.use(code, session), session)
            if known is None or known.disabled:
                await self._audit.note(v1.User(), SIGN_IN_FAILED, "", _BY_CODE, session)
                return None
            user = known.message
            await self._audit.note(user, SIGN_IN, user.name, _BY_CODE, session)
            return await self._tokens.issue(user.id, Origin.SIGN_IN, "", self._sign_in_ttl, session)

        if token := await self._mongo.transaction(steps):
            return token
        raise Unauthenticated("the code is unknown, used or expired", reason="BAD_SIGN_IN_CODE")

    async def set_password(self, request: v1.SetPasswordRequest, caller: v1.User) -> None:
        user = await self._users.named(request.name, caller)
        if user.name == AGENT_USER:
            raise FailedPrecondition(f"{AGENT_USER} uses tokens only").because("AGENT_USER")
        if user.identity:
            raise FailedPrecondition(f"{user.name} signs in at the provider", reason="OF_PROVIDER")
        rules.check_password(request.password)
        is_own = user.id == caller.id
        if is_own and user.password:
            check = partial(self._passwords.matches, user.name_key, request.current_password)
            if not await check(user.password):
                raise InvalidArgument.of("currentPassword", "is wrong").because(
                    "WRONG_CURRENT_PASSWORD"
                )
        elif is_own and not self._may_set_first_password(caller.credential):
            raise _SIGN_IN_AGAIN(
                "a first password is set by another admin, with the operator's current token, or "
                "right after signing in by a link"
            )
        changed = replace(user, password=await self._passwords.hash(request.password))

        async def steps(session: Session) -> None:
            await self._store.save(user, changed, session)
            await self._line_of(caller, session)
            if is_own:
                await self._tokens.revoke(user.id, session, origin=Origin.SIGN_IN)
            else:
                await self._users.end_credentials(user.id, session)
            await self._audit.note(caller, "user.set_password", user.name, session=session)

        await self._mongo.transaction(steps)
        await self._passwords.forget_guesses(user.name_key)

    async def create_token(self, request: v1.CreateTokenRequest, caller: v1.User) -> v1.IssuedToken:
        user = await self._users.named(request.name, caller)
        check_length("label", request.label, _MAX_LABEL)
        if request.HasField("ttl") and not 1 <= request.ttl.seconds <= _MAX_TTL_DAYS * DAY:
            raise InvalidArgument.of("ttl", f"must be from 1 second to {_MAX_TTL_DAYS:,} days")
        if user.disabled:
            raise FailedPrecondition(
                f"the user {user.name} is disabled; enable them first"
            ).because("USER_DISABLED")
        narrowing = await self._users.checked.narrowing(request.narrowing, caller)
        ttl, maker = request.ttl.ToTimedelta(), caller.credential
        is_bound = user.id == caller.id and not rules.has_just_signed_in(maker, self._clock())
        if is_bound and rules.outlasts(ttl, maker, self._clock()):
            raise _SIGN_IN_AGAIN(
                "ttl: a token cannot outlast the one that makes it, which expires at "
                f"{maker.expire_time.ToDatetime():%Y-%m-%d %H:%M:%S} UTC; give a shorter ttl, or "
                "sign in again first"
            )

        async def steps(session: Session) -> v1.IssuedToken:
            line = await self._line_of(caller, session)
            if len(line) > _MAX_MAKERS:
                raise _SIGN_IN_AGAIN(f"this token ends a line of {_MAX_MAKERS:,}; sign in again")
            token = await self._tokens.issue(
                user.id,
                Origin.API,
                request.label,
                ttl,
                session,
                line if is_bound else (),
                narrowing,
            )
            await self._audit.note(caller, "token.create", user.name, token.id, session)
            return token

        return await self._mongo.transaction(steps)

    async def issue_mandate(self, caller: v1.User) -> Token:
        """For a schedule or a webhook. It ends as a token that the caller made would."""
        maker = caller.credential
        is_bound = not rules.has_just_signed_in(maker, self._clock())
        if is_bound and maker.sign_in:
            # What it made would stop within hours, which nobody means.
            raise _SIGN_IN_AGAIN(
                "a schedule or a webhook cannot outlast the sign-in that makes it, unless that is"
                " recent; sign in again, or use an API token"
            )
        expires = is_bound and maker.HasField("expire_time")
        expiry = maker.expire_time.ToDatetime(UTC) if expires else None

        async def steps(session: Session) -> Token:
            line = await self._line_of(caller, session)
            makers = line if is_bound else ()
            return await self._tokens.ensure_mandate(caller, makers, expiry, session)

        return await self._mongo.transaction(steps)

    async def revoke_token(self, request: v1.RevokeTokenRequest, caller: v1.User) -> None:
        user = await self._users.named(request.name, caller)

        async def steps(session: Session) -> None:
            if not await self._tokens.revoke(user.id, session, token_id=request.id):
                raise NotFound(f"{user.name} has no token {request.id[:64]!r}")
            await self._audit.note(caller, "token.revoke", user.name, request.id, session)

        await self._mongo.transaction(steps)

    async def issue_admin_token(self) -> v1.IssuedToken:
        admin = await self._users.enabled_admin(FIRST_ADMIN)

        async def steps(session: Session) -> v1.IssuedToken:
            await self._tokens.end_within(admin.id, Origin.OPERATOR, timedelta(days=1), session)
            token = await self._tokens.issue(admin.id, Origin.OPERATOR, "operator", None, session)
            await self._audit.note(_OPERATOR, "token.create", admin.name, token.id, session)
            return token

        return await self._mongo.transaction(steps)

    async def issue_sign_in_code(self) -> v1.SignInCode:
        admin = await self._users.enabled_admin(FIRST_ADMIN)

        async def steps(session: Session) -> v1.SignInCode:
            await self._audit.note(_OPERATOR, "sign_in_code.create", admin.name, session=session)
            return await self._codes.issue(admin.id, session)

        return await self._mongo.transaction(steps)

    def _may_set_first_password(self, credential: v1.Token) -> bool:
        is_operators = credential.operator and not credential.HasField("expire_time")
        return is_operators or rules.has_just_signed_in(credential, self._clock())

    async def _line_of(self, caller: v1.User, session: Session) -> list[str]:
        """Raises if the caller's token has ended since the call began."""
        if line := await self._tokens.line_of(caller.credential.id, session):
            return line
        raise _DEAD()
