"""What people, an agent and terminals do with a release, so that it stores all sorts of records."""

import base64
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import psutil

from tests.local.harness import PATIENCE
from tests.support.content import File
from tests.support.gnss import gga, nmea, rmc, rtcm
from tests.support.waiting import eventually
from tests.upgrade.rest import API, bearer, order, state_of

PASSWORD, REPLACED_PASSWORD = "the present password", "an earlier password"
TERMINAL = "ROVER-1"
# The clocks of Berlin go back on the second.
DAYS = DAY, NEXT_DAY = "2024-10-26", "2024-10-27"
DAILY_KINDS = (
    *("power-flow", "mqtt-log:201", "event-alarm", "alarm-snapshot", "ems-log", "fault-record"),
    *("report", "waves", "journal", "photos"),
)

_SOLAR = """measured,power,panels,shaded,note
{day}T08:00:00,1.25,12,true,"frost, 霜"
{day}T12:00:00,,12,false,
{day}T16:00:00{fraction},0.1,,false,low sun
"""
_BACKDATE = """
UPDATE data_download_raw_message SET received_at = received_at - interval '100 days';
UPDATE data_download_device SET first_message_at = first_message_at - interval '100 days'
"""


def days_ago(count):
    return (datetime.now(UTC).date() - timedelta(days=count)).isoformat()


def epoch(second):
    """One message of a terminal."""
    time = f"1200{second:02}"
    sky = "GPGSV,1,1,02,05,40,083,46,12,17,308,41"
    return nmea(rmc(time, "261024"), gga(time), sky) + rtcm(1005)


class Contents:
    """Each name below is a key that says what the thing is.

    credentials    the headers of a user, a token or a session
    sites          the upstream's site of a task, whose replies can be changed and counted
    orders         the body that made a task
    scopes         what the agent asked for
    tasks          the id of a task, which is alice's or the agent's
    documents      the id of the document of a task that has only one
    packages       the id of a package, which is alice's unless it is `failed`
    """

    def __init__(self, installation):
        self._installation = installation
        self.credentials = {"nobody": {}}
        self.sites, self.orders, self.tasks, self.documents, self.packages = {}, {}, {}, {}, {}
        self.site = installation.upstream.add_site(zone="Europe/Berlin", page_size=5)

    async def add_first(self, admin):
        """Under the first mappings, and with exports that expire at once."""
        self._admin = admin
        await self._add_accounts()
        share_files(self._installation, self.site.serial)
        await self._task("every kind", self.site, DAILY_KINDS, *DAYS, requestId="every-kind")
        await self._task("earlier columns", self.site, ["solar"], DAY)
        await self._task("earlier mapping", self._new_site(), ["meter"], DAY)
        self.packages["expired"] = (await self._alice.post("/exports", module="tasks"))["id"]

        async def state():
            return state_of(await admin.get(f"/packages/{self.packages['expired']}"))

        await eventually(state, PATIENCE, equals="expired")

    async def add_rest(self, admin, stack, code):
        self._admin = admin
        await self._add_documents()
        await self._add_endings()
        await self._add_agent_requests()
        await self._add_telemetry(code)
        await self._add_packages(stack)
        await self._add_exports()
        await self._add_extracts()
        first, *_ = (await self._alice.get("/notifications"))["notifications"]
        await self._alice.post("/notifications:markRead", ids=[first["id"]])

    async def add_wrong_days(self):
        half, three, blank, error = (self._new_site() for _ in range(4))
        whole = half.content("power-flow", DAY)
        arrays = [name for name in whole if name.endswith("Array")]
        half.put("power-flow", DAY, {name: whole[name][:144] for name in arrays})
        days = [three.content("power-flow", day) for day in ("2024-10-25", *DAYS)]
        three.put("power-flow", DAY, {n: [v for day in days for v in day[n]] for n in arrays})
        blank.put("power-flow", last_week := days_ago(8), None)
        refusal = File("logs.tar.gz", b'{"code": 500, "message": "the device is offline"}')
        error.put("ems-log", DAY, refusal, sub_type="EmsRunLog")

        await self._task("half a day", half, ["power-flow"], DAY)
        await self._task("three days in one", three, ["power-flow"], DAY)
        await self._task("empty last week", blank, ["power-flow"], last_week)
        await self._task("error as archive", error, ["ems-log:EmsRunLog"], DAY)

    async def add_unfinished_task(self):
        """One of its days is stored, and the other is being fetched until `gate` is opened."""
        site = self._new_site()
        self.gate = site.gate(date=NEXT_DAY)
        path = await self._start("unfinished", site, ["power-flow"], *DAYS)

        async def is_half_done():
            return self.gate.hits and (await self._alice.get(path))["doneCount"]

        await eventually(is_half_done, PATIENCE)

    async def _add_accounts(self):
        admin, nobody = self._admin, self._admin.using({})
        self.credentials["admin"] = admin.headers
        grants = ["ems-log:*", f"gnss-raw:{TERMINAL}"]
        await admin.post(
            "/users", name="alice", password=REPLACED_PASSWORD, grants=grants, division="990100"
        )
        await admin.post("/users/alice:setPassword", password=PASSWORD)
        await admin.post("/users", name="bob")
        await admin.post("/users", name="carol", admin=True, password=PASSWORD)
        await admin.patch("/users/USER_AI", addGrants=["ems-log:*"])

        for name, user, fields in (
            ("alice", "alice", {"label": "laptop"}),
            ("expiring", "alice", {"ttl": "86400s"}),
            ("bob", "bob", {}),
            ("disabled", "carol", {}),
            ("agent", "USER_AI", {}),
            ("revoked", "alice", {}),
        ):
            issued = await admin.post(f"/users/{user}/tokens", **fields)
            self.credentials[name] = bearer(issued["token"])
        await admin.call("DELETE", f"/users/alice/tokens/{issued['id']}")
        await admin.patch("/users/carol", disabled=True)

        alice, csrf = {"name": "alice", "password": PASSWORD}, {"DataDownload-CSRF": "1"}
        self.credentials["sign-in"] = bearer((await nobody.post("/users:signIn", **alice))["token"])
        for name in ("session", "signed out"):
            reply = await nobody.using(csrf).call("POST", "/api/session", alice)
            self.credentials[name] = {"Cookie": reply.headers["set-cookie"].partition(";")[0]}
        await nobody.using(csrf | self.credentials["signed out"]).call("DELETE", "/api/session")
        guess = await nobody.send("POST", "/users:signIn", alice | {"name": "bob"})
        assert guess.status_code == 401

    async def _add_documents(self):
        await self._task("later columns", self.site, ["solar"], DAY)
        await self._task("fractions", self.site, ["solar"], NEXT_DAY)
        await self._task("later mapping", self.site, ["meter"], *DAYS)
        await self._task("reused", self.site, ["power-flow"], *DAYS, description="Für Jürgen")
        await self._task("dynamic", self.site, ["update-log"], DAY)
        await self._task("mutable", self._new_site(), ["power-flow"], days_ago(0))
        await self._task("empty", self._new_site(empty=True), DAILY_KINDS, DAY)
        await self._task("offset", self._new_site(zone=None, offset=5.5), ["event-alarm"], DAY)
        await self._task("force-deleted", self._new_site(), ["power-flow"], DAY)
        document = self.documents["force-deleted"]
        await self._admin.call("DELETE", f"/documents/{document}?force=true")

    async def _add_endings(self):
        site = self._new_site(devices=[0])
        *_, recording = site.content("fault-record", DAY, device=site.device(0))
        site.fail(403, ids=recording.ids)
        await self._task("partial", site, ["fault-record"], DAY, state="partial_success")

        site = self._new_site()
        site.fail(403)
        path = await self._task("failed", site, ["power-flow"], DAY, state="failed")
        await self._alice.post(f"{path}:retry")
        await self._alice.ended(path, "failed")

        site = self._new_site()
        sites = [site.serial, "NO-SUCH-SITE"]
        await self._task(
            "unknown site", site, ["power-flow"], DAY, state="partial_success", sites=sites
        )
        await self._task("error", self._new_site(), ["power-flow"], days_ago(-30), state="error")

        site = self._new_site()
        with site.gate() as gate:
            path = await self._start("cancelled", site, ["power-flow"], DAY)
            await gate.arrived()
            await self._alice.post(f"{path}:cancel")
        await self._alice.ended(path, "cancelled")

        deleted = await self._alice.task(order(self._new_site().serial, ["power-flow"], DAY))
        await self._alice.call("DELETE", f"/tasks/{deleted['id']}")

    async def _add_agent_requests(self):
        agent, failing = self._admin.using(self.credentials["agent"]), self._new_site()
        failing.fail(403)
        self.scopes = {}
        for name, site, state in (
            ("agent", self._new_site(), "complete"),
            ("agent failed", failing, "failed"),
        ):
            scope = {"sites": [site.serial], "selection": {"kind": "power-flow"}, "startDate": DAY}
            self.sites[name], self.scopes[name] = site, scope
            self.tasks[name] = (await agent.post("/agent/requests", scope=scope))["taskId"]
            await self._admin.ended(f"/tasks/{self.tasks[name]}", state)

    async def _add_telemetry(self, code):
        await report(self._installation, self._admin, epoch(1), epoch(2))
        # The one write that is not the release's own: no interface makes a message old.
        async with self._installation.stores.postgres() as database:
            await database.execute(_BACKDATE)
        self._installation.archive(code)
        await report(self._installation, self._admin, epoch(3), b"\xff\0noise")
        device = await self._admin.get(f"/devices/{TERMINAL}")
        for name, time in (("archived", "firstMessageTime"), ("live", "lastMessageTime")):
            self.orders[name] = order(TERMINAL, ["gnss-raw"], device[time][:10])
            self.tasks[name] = (await self._alice.task(self.orders[name]))["id"]

    async def _add_packages(self, stack):
        tables = [self.tasks[name] for name in ("every kind", "earlier columns", "later columns")]
        one = [self.tasks["every kind"]]
        for name, body in {
            "zip": {"taskIds": [self.tasks["dynamic"], self.tasks["partial"]], "format": "json"},
            "folder": {"taskIds": one, "paths": [f"{self.site.serial}/FaultRecord"]},
            "csv": {"taskIds": tables, "merge": "csv"},
            "parquet": {"taskIds": tables, "merge": "parquet"},
        }.items():
            self.packages[name] = (await self._alice.package("/packages", **body))["id"]
        url = f"{API}/packages/{self.packages['zip']}/file"
        self.link = (await self._alice.post("/links", url=url))["url"]
        with _paused(stack.children["workers"]):
            self.packages["cancelled"] = (await self._alice.post("/packages", taskIds=one))["id"]
            await self._alice.post(f"/packages/{self.packages['cancelled']}:cancel")

    async def _add_exports(self):
        parts = [{"type": "text", "text": "Acme"}, {"type": "module"}]
        await self._admin.patch(
            "/exportNaming", template={"parts": parts, "timeZone": "Asia/Tokyo"}
        )
        failed = {"module": "tasks", "filters": {"state": "failed"}}
        self.packages["export"] = (await self._alice.package("/exports", **failed))["id"]
        too_long = await self._admin.package("/exports", "failed", module="operation_logs")
        self.packages["failed"] = too_long["id"]

    async def _add_extracts(self):
        wells = {"source": "wells.gdb", "divisionField": "code", "subtype": "water"}
        for dataset in (
            {"name": "Wells", "category": "basic", "grantedUsers": ["alice"]},
            {"name": "Old wells", "category": "core_old", "grantedUsers": ["*"]},
        ):
            await self._admin.post("/geo/datasets", dataset=wells | dataset)
        rows = "code,data_code,name\n990100,990101,北市\n990100,990102,\n990200,990201,South\n"
        await self._admin.post(
            "/geo/divisions:import", csv=base64.b64encode(rows.encode()).decode()
        )
        for name, body in {
            "gdb": {"dataset": "Wells"},
            "gpkg": {"dataset": "Old wells", "format": "gpkg", "priority": 7},
        }.items():
            made = await self._alice.package("/extracts", divisionCode="990100", **body)
            self.packages[name] = made["id"]

    @property
    def _alice(self):
        return self._admin.using(self.credentials["alice"])

    def _new_site(self, **options):
        return self._installation.upstream.add_site(**options)

    async def _start(self, name, site, kinds, *dates, **fields):
        self.sites[name], self.orders[name] = site, order(site.serial, kinds, *dates, **fields)
        self.tasks[name] = (await self._alice.post("/tasks", **self.orders[name]))["id"]
        return f"/tasks/{self.tasks[name]}"

    async def _task(self, name, *asked, state="complete", **fields):
        path = await self._start(name, *asked, **fields)
        await self._alice.ended(path, state)
        if len(items := await self._alice.items(self.tasks[name])) == 1:
            self.documents[name] = items[0]["documentId"]
        return path


def share_files(installation, serial):
    share = installation.share
    for day, fraction in zip(DAYS, ("", ".25"), strict=True):
        share(f"{serial}/solar/{day}.csv", _SOLAR.format(day=day, fraction=fraction).encode())
        share(f"{serial}/journal/{day}.log", f"{day} started\n".encode())
        for number in (1, 2):
            share(f"{serial}/photos/{day}-{number}.raw", bytes(range(256)) * number)


async def report(installation, admin, *payloads):
    """Returns once the terminal's messages are parsed."""

    async def parsed():
        reply = await admin.send("GET", f"/devices/{TERMINAL}/messages?state=succeeded")
        return len(reply.json().get("messages", []))

    before = await parsed()
    await installation.publish(TERMINAL, *payloads)
    await eventually(parsed, PATIENCE, equals=before + len(payloads))


@contextmanager
def _paused(pid):
    process = psutil.Process(pid)
    process.suspend()
    try:
        yield
    finally:
        process.resume()
