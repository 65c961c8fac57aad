"""Every RPC and every file route, as each kind of caller."""

import itertools
import json
import re
from contextlib import AsyncExitStack, aclosing

import pytest
from aiohttp import web
from google.protobuf import text_format
from google.protobuf.message_factory import GetMessageClass

from datadownload import ApiError, routes
from datadownload.grpc_transport import GrpcTransport, open_channel
from datadownload.rest_transport import RestTransport
from datadownload.v1.stubs import SERVICES
from tests.acceptance.belongings import DEVICE, PASSWORD, Belongings
from tests.agents.agent import address, over_http, scope
from tests.integration.package.zips import API, ended_task
from tests.support.configured import serving
from tests.support.geo import running_geo
from tests.support.gnss import gga, nmea
from tests.support.oidc import running_provider
from tests.support.receiver import receiving
from tests.support.waiting import collect, eventually

OK = "OK"
# The call succeeds, and its list is empty.
NOTHING = "NOTHING"
SIGN_IN = "UNAUTHENTICATED"
DENIED = "PERMISSION_DENIED"
HIDDEN = "NOT_FOUND"
HIDDEN_GROUP, OTHER_SITES = "hidden-group", "group:others"

# "scoped" is a user of other sites, with every grant. "narrowed" is the owner's own token for those
# sites.
CALLERS = ("nobody", "revoked", "agent", "other", "scoped", "narrowed", "owner", "admin")
# fmt: off
ANYONE    = (OK,      OK,      OK,     OK,      OK,      OK,      OK,     OK)
USERS     = (SIGN_IN, SIGN_IN, DENIED, OK,      OK,      OK,      OK,     OK)
OWNED     = (SIGN_IN, SIGN_IN, DENIED, HIDDEN,  HIDDEN,  HIDDEN,  OK,     OK)
SKIPPING  = (SIGN_IN, SIGN_IN, DENIED, NOTHING, NOTHING, NOTHING, OK,     OK)
OWN_LIST  = (SIGN_IN, SIGN_IN, DENIED, NOTHING, NOTHING, NOTHING, OK,     NOTHING)
PERSONAL  = (SIGN_IN, SIGN_IN, DENIED, DENIED,  DENIED,  DENIED,  OK,     OK)
ONESELF   = (SIGN_IN, SIGN_IN, DENIED, DENIED,  DENIED,  OK,      OK,     OK)
GRANTED   = (SIGN_IN, SIGN_IN, DENIED, NOTHING, NOTHING, DENIED,  OK,     OK)
OWN_GEO   = (SIGN_IN, SIGN_IN, DENIED, NOTHING, NOTHING, DENIED,  OK,     NOTHING)
ADMINS    = (SIGN_IN, SIGN_IN, DENIED, DENIED,  DENIED,  DENIED,  DENIED, OK)
AGENT     = (SIGN_IN, SIGN_IN, OK,     DENIED,  DENIED,  DENIED,  DENIED, DENIED)
INTERNAL  = (SIGN_IN, SIGN_IN, DENIED, DENIED,  DENIED,  DENIED,  DENIED, DENIED)
# fmt: on

RPCS = {
    "AccountService.SignIn": ANYONE,
    "AccountService.GetSignInWays": ANYONE,
    "AccountService.BeginSignIn": ANYONE,
    "AccountService.Authenticate": INTERNAL,
    "AccountService.IssueAdminToken": INTERNAL,
    "AccountService.IssueSignInCode": INTERNAL,
    "AccountService.CreateUser": ADMINS,
    "AccountService.GetUser": ONESELF,
    "AccountService.ListUsers": ADMINS,
    "AccountService.UpdateUser": ADMINS,
    "AccountService.SetPassword": PERSONAL,
    "AccountService.CreateToken": PERSONAL,
    "AccountService.ListTokens": PERSONAL,
    "AccountService.RevokeToken": PERSONAL,
    # A link's user is checked when it is opened; see FILE_ROUTES.
    "AccountService.CreateLink": USERS,
    "AccountService.IssueMandate": INTERNAL,
    "AccountService.RecordEvents": INTERNAL,
    "AccountService.ListAuditEntries": ADMINS,
    "AccountService.ListSignIns": ADMINS,
    "AccountService.ListNotifications": OWN_LIST,
    "AccountService.MarkNotificationsRead": USERS,
    "AgentService.ListDataKinds": AGENT,
    "AgentService.ListDataSites": AGENT,
    "AgentService.GetAvailability": AGENT,
    "AgentService.RequestData": AGENT,
    "AgentService.GetFailureSummary": AGENT,
    "AgentService.QueryData": AGENT,
    "AgentService.GetRows": AGENT,
    "AgentService.GetStatistics": AGENT,
    "AgentService.GetLines": AGENT,
    "AgentService.ListDataFiles": AGENT,
    "AgentService.ListDataArchive": AGENT,
    "AgentService.CreateDataLink": AGENT,
    "AgentService.OpenData": AGENT,
    "DataService.ListScopeSites": USERS,
    "DataService.ListDays": USERS,
    "DataService.GetQueryResult": USERS,
    "DocumentService.DescribeDays": INTERNAL,
    "DocumentService.RunQuery": INTERNAL,
    "DocumentService.OpenTable": USERS,
    "DocumentService.ListChanges": USERS,
    "DocumentService.Plan": INTERNAL,
    "DocumentService.Find": ADMINS,
    "DocumentService.BatchFind": ADMINS,
    "DocumentService.Survey": INTERNAL,
    "DocumentService.ListDeletions": INTERNAL,
    "DocumentService.QueryRows": INTERNAL,
    "DocumentService.SummariseRows": INTERNAL,
    "DocumentService.BeginRounds": INTERNAL,
    "DocumentService.Put": INTERNAL,
    "DocumentService.BatchPut": INTERNAL,
    "DocumentService.Delete": INTERNAL,
    "DocumentService.Check": INTERNAL,
    "DocumentService.BatchGetRemarks": INTERNAL,
    "DocumentService.GetLastDates": INTERNAL,
    "DocumentService.ListRevisions": ADMINS,
    "DocumentService.MakeCurrent": ADMINS,
    "DocumentService.List": ADMINS,
    "DocumentService.Stat": ADMINS,
    "DocumentService.ListEntries": ADMINS,
    "DocumentService.BatchListEntries": INTERNAL,
    "DocumentService.Open": ADMINS,
    "DocumentService.BatchOpen": INTERNAL,
    "DocumentService.BatchOpenRows": INTERNAL,
    "DocumentService.GetDeclaredKinds": INTERNAL,
    "DocumentService.ListArchiveEntries": ADMINS,
    "DocumentService.OpenArchiveEntry": ADMINS,
    "FileRequestService.Prepare": INTERNAL,
    "FileRequestService.BatchPrepare": INTERNAL,
    "FileRequestService.RenewLeases": INTERNAL,
    "FileRequestService.Commit": INTERNAL,
    "FileRequestService.BatchCommit": INTERNAL,
    "FileRequestService.Abort": INTERNAL,
    "FileRequestService.WatchReleases": INTERNAL,
    "FileRequestService.Remove": INTERNAL,
    "FleetService.ListSites": USERS,
    "FleetService.GetFleet": USERS,
    "FleetService.RefreshFleet": ADMINS,
    "FleetService.GetGroupSites": INTERNAL,
    "FleetService.ListUsage": ADMINS,
    "FleetService.EraseSite": ADMINS,
    "FleetService.ListErasures": ADMINS,
    "FleetService.LiftErasure": ADMINS,
    "AccountService.Erase": INTERNAL,
    "DocumentService.Erase": INTERNAL,
    "DocumentService.ListUsage": INTERNAL,
    "PackageService.Erase": INTERNAL,
    "PackageService.ListUsage": INTERNAL,
    "TelemetryService.Erase": INTERNAL,
    "TelemetryService.AdmitDevices": INTERNAL,
    "TelemetryService.ListUsage": INTERNAL,
    "FleetService.ListSources": ADMINS,
    "GeoService.CreateDataset": ADMINS,
    "GeoService.GetDataset": PERSONAL,
    "GeoService.ListDatasets": GRANTED,
    "GeoService.UpdateDataset": ADMINS,
    "GeoService.DeleteDataset": ADMINS,
    "GeoService.ListDivisions": PERSONAL,
    "GeoService.SetDivision": ADMINS,
    "GeoService.DeleteDivision": ADMINS,
    "GeoService.ImportDivisions": ADMINS,
    "GeoService.ListExtractRecords": OWN_GEO,
    "GeoService.ListExtractStatistics": OWN_GEO,
    "GeoService.ResolveExtract": INTERNAL,
    "GeoService.RecordExtracts": INTERNAL,
    "PackageService.CreateExtract": PERSONAL,
    "PackageService.CreatePackage": OWNED,
    "PackageService.CreateExport": OWNED,
    "PackageService.ListExportModules": USERS,
    "PackageService.GetExportNaming": ADMINS,
    "PackageService.UpdateExportNaming": ADMINS,
    "PackageService.GetPackage": OWNED,
    "PackageService.WatchPackage": OWNED,
    "PackageService.ListPackages": OWN_LIST,
    "PackageService.CancelPackage": OWNED,
    "PackageService.RetryPackage": OWNED,
    "PackageService.DeletePackage": OWNED,
    "PackageService.OpenPackage": OWNED,
    "PackageService.CreatePackageLink": OWNED,
    "ScheduleService.CreateSchedule": USERS,
    "ScheduleService.GetSchedule": OWNED,
    "ScheduleService.ListSchedules": OWN_LIST,
    "ScheduleService.PauseSchedule": OWNED,
    "ScheduleService.ResumeSchedule": OWNED,
    "ScheduleService.RunSchedule": OWNED,
    "ScheduleService.DeleteSchedule": OWNED,
    "ScheduleService.ListScheduleRuns": OWNED,
    "TaskService.ListKinds": USERS,
    "TaskService.CreateTask": USERS,
    "TaskService.GetTask": OWNED,
    "TaskService.BatchGetTasks": SKIPPING,
    "TaskService.WatchTask": OWNED,
    "TaskService.ListTasks": OWN_LIST,
    "TaskService.GetTaskSites": OWNED,
    "TaskService.UpdateTask": OWNED,
    "TaskService.CancelTask": OWNED,
    "TaskService.RetryTask": OWNED,
    "TaskService.DeleteTask": OWNED,
    "TaskService.BatchDeleteTasks": SKIPPING,
    "TaskService.ListItems": OWNED,
    "TaskService.ListFileAttempts": OWNED,
    "TaskService.GetTaskCoverage": OWNED,
    "TaskService.ListTaskDocuments": OWNED,
    "TaskService.ListTaskFolder": OWNED,
    "TaskService.OpenTaskDocument": OWNED,
    "TaskService.OpenTaskFile": OWNED,
    "TaskService.ListTaskArchiveEntries": OWNED,
    "TaskService.OpenTaskArchiveEntry": OWNED,
    "TaskService.ListTaskContents": INTERNAL,
    "TaskService.ListReferringTasks": ADMINS,
    "TaskService.CheckDocuments": ADMINS,
    "TaskService.DeleteDocument": ADMINS,
    "TaskService.PurgeDocuments": ADMINS,
    "TelemetryService.ListDevices": SKIPPING,
    "TelemetryService.WatchDevices": SKIPPING,
    "TelemetryService.GetDevice": OWNED,
    "TelemetryService.FindDevices": INTERNAL,
    "TelemetryService.WatchDevice": OWNED,
    "TelemetryService.ListDeviceEvents": OWNED,
    "TelemetryService.ListDeviceMessages": OWNED,
    "TelemetryService.ListIngestGaps": USERS,
    "TelemetryService.OpenDeviceRaw": OWNED,
    "TelemetryService.ReplayMessages": ADMINS,
    "WebhookService.CreateWebhook": USERS,
    "WebhookService.GetWebhook": OWNED,
    "WebhookService.ListWebhooks": OWN_LIST,
    "WebhookService.TestWebhook": OWNED,
    "WebhookService.DeleteWebhook": OWNED,
    "WebhookService.ListWebhookDeliveries": OWNED,
}

FILE_ROUTES = {
    "/agent/documents/{document_id}/file": (401, 401, 200, 403, 403, 403, 403, 403),
    "/devices/{id}/raw": (401, 401, 403, 404, 404, 404, 200, 200),
    "/documents/{document_id}/file": (401, 401, 403, 403, 403, 403, 403, 200),
    "/documents/{document_id}/archive/file": (401, 401, 403, 403, 403, 403, 403, 200),
    "/packages/{id}/file": (401, 401, 403, 404, 404, 404, 200, 200),
    "/tasks/{id}/documents/{document_id}/file": (401, 401, 403, 404, 404, 404, 200, 200),
    "/tasks/{id}/documents/{document_id}/archive/file": (401, 401, 403, 404, 404, 404, 200, 200),
    "/tasks/{id}/files/{entry_id}": (401, 401, 403, 404, 404, 404, 200, 200),
}

METHODS = {f"{each.name}.{method.name}": method for each in SERVICES for method in each.methods}
ROUTED = {route.method for route in routes.ROUTES}
FILE_METHODS = {
    route.template.removeprefix(API): route.method
    for route in routes.ROUTES
    if route.shape is routes.ReplyShape.FILE and route.verb == "GET"
}


@pytest.fixture(scope="module")
def listed(upstream):
    """The owner's site, and one for those who are not to know of it."""
    return upstream.add_site(), upstream.add_site()


@pytest.fixture(scope="module")
async def stack(new_telemetry, geo_tools, tmp_path_factory, listed):
    async def sites(request):
        rows = zip(listed, (HIDDEN_GROUP, "others"), strict=True)
        return web.json_response([{"serial": site.serial, "groups": [name]} for site, name in rows])

    async with serving(sites) as url, receiving() as receiver, running_provider() as provider:
        listing = {
            "url": url,
            "contract": False,
            "site_list": {
                "url": "/",
                "rows": "@",
                "columns": {"serial": "serial", "groups": "groups"},
            },
        }
        async with running_geo(
            new_telemetry,
            geo_tools,
            tmp_path_factory,
            register=False,
            sources={"list": listing},
            oidc=provider.settings,
            webhooks={"hosts": [receiver.host]},
        ) as running:
            yield running


@pytest.fixture(scope="module")
async def things(stack, upstream, listed):
    owner = await stack.user(password=PASSWORD, grants=[f"gnss-raw:{DEVICE}"])
    await stack.publish(DEVICE, nmea(gga("120000")))
    await stack.stored(DEVICE, 1)
    await eventually(lambda: collect(owner.devices.events(DEVICE)))
    await stack.postgres.execute(
        "INSERT INTO data_download_ingest_gap (start_at, end_at, cause, session_lost)"
        " VALUES (now() - interval '2 hours', now() - interval '1 hour', 'stopped', false)"
    )
    await owner.users.sign_in(owner.name, password=PASSWORD)
    return await Belongings.of(owner, upstream, stack, listed[0])


@pytest.fixture(scope="module")
async def tokens(stack, things):
    revoked = await things.owner.tokens.create()
    await things.owner.tokens.revoke(revoked.id)
    return {
        "nobody": "",
        "revoked": revoked.token,
        "agent": (await stack.admin.tokens.create("USER_AI")).token,
        "other": (await stack.user()).token,
        "scoped": (await stack.user(sites=OTHER_SITES, grants=["*:*"])).token,
        "narrowed": (await things.owner.tokens.create(sites=OTHER_SITES)).token,
        "owner": things.owner.token,
        "admin": (await stack.user(admin=True)).token,
    }


@pytest.fixture(scope="module")
async def transports(stack, tokens, things):
    async with AsyncExitStack() as opened:
        channel = await opened.enter_async_context(open_channel(stack.grpc))
        made = {}
        idle = await stack.user(admin=True)
        more = {
            "idle admin": idle,
            "reader": await things.owner.tokens.create(read_only=True),
            "narrowed agent": await stack.admin.tokens.create("USER_AI", sites=OTHER_SITES),
            "narrowed admin": await idle.tokens.create(sites=OTHER_SITES),
        }
        for caller, token in (tokens | {name: it.token for name, it in more.items()}).items():
            metadata = [("authorization", f"Bearer {token}")] if token else []
            made["grpc", caller] = GrpcTransport(channel, metadata.copy)
            made["rest", caller] = RestTransport(stack.url, token)
            opened.push_async_callback(made["rest", caller].close)
        yield made


@pytest.fixture(scope="module")
def browsers(stack, tokens):
    return {caller: stack.http(token) for caller, token in tokens.items()}


async def answer(transport, method, request):
    """The first reply, or the error."""

    async def requests():
        yield request

    reply_class = GetMessageClass(method.output_type)
    try:
        if method.client_streaming:
            return await transport.upload(method, requests(), reply_class)
        if method.name.startswith("WatchDevice"):
            async with aclosing(transport.stream(method, request, reply_class)) as endless:
                return await anext(endless)
        if method.server_streaming:
            return (await collect(transport.stream(method, request, reply_class)))[0]
        return await transport.call(method, request, reply_class)
    except ApiError as error:
        return error


async def outcome(transport, method, request):
    reply = await answer(transport, method, request)
    if isinstance(reply, ApiError):
        return reply.status
    return NOTHING if method.output_type.fields and reply == type(reply)() else OK


def told(reply):
    """Without what is new in each reply. A zero has no line, so the others lose theirs whole."""
    if isinstance(reply, ApiError):
        return f"{reply.status} {reply.reason} {reply.message} {reply.metadata}"
    return re.sub(r"\s*(seconds|nanos|signature|next_since|etag)[:=] ?\S+", "", str(reply))


def swapped(text, pairs):
    for old, new in pairs:
        text = text.replace(old, new)
    return text


@pytest.fixture(scope="module")
def ghosts(things):
    """For each name of the owner's, one of the same form that names nothing."""
    files = (things.chart.document_id, things.log.document_id, things.recording.entry_id)
    ids = (things.task.id, things.package.id, *files)
    names = (things.site.serial, DEVICE, HIDDEN_GROUP)
    return {name: name[::-1] for name in (*ids, *names)}


def test_the_tables_name_every_rpc_and_file_route():
    assert set(RPCS) == set(METHODS)
    assert set(FILE_ROUTES) == set(FILE_METHODS)


@pytest.mark.parametrize(
    ("name", "protocol"),
    [(name, "grpc") for name in METHODS]
    + [(name, "rest") for name, method in METHODS.items() if method in ROUTED],
)
async def test_an_rpc_serves_only_those_who_may_call_it(things, transports, name, protocol):
    method, seen, request = METHODS[name], {}, None
    with things.holding_work():
        for caller in CALLERS:
            # Until a call succeeds the request stays the same, so a refusal must change nothing.
            request = request or await things.request(method)
            if (caller, name) == ("admin", "AccountService.SetPassword"):
                # A reset would end the owner's token.
                request.name = await things.newcomer()
            # The other admin comes to own the jobs that these tests create.
            is_idle = caller == "admin" and RPCS[name] in (OWN_LIST, OWN_GEO)
            who = "idle admin" if is_idle else caller
            seen[caller] = await outcome(transports[protocol, who], method, request)
            if seen[caller] == OK:
                request = None
    assert seen == dict(zip(CALLERS, RPCS[name], strict=True))


@pytest.mark.parametrize("name", [name for name in METHODS if RPCS[name] not in (INTERNAL, ANYONE)])
async def test_to_those_of_other_sites_a_site_is_like_none(things, transports, ghosts, name):
    method = METHODS[name]
    callers = (
        ["narrowed agent"] if RPCS[name] is AGENT else ["scoped", "narrowed", "narrowed admin"]
    )
    with things.holding_work():
        requests = [await things.request(method), *things.other_requests(method, HIDDEN_GROUP)]
        for caller, real in itertools.product(callers, requests):
            unreal = text_format.Parse(swapped(str(real), ghosts.items()), type(real)())
            of_real, of_unreal = [
                told(await answer(transports["grpc", caller], method, each))
                for each in (real, unreal)
            ]
            assert of_real == swapped(of_unreal, map(reversed, ghosts.items())), caller
            assert {n for n in ghosts if n in of_real} <= {n for n in ghosts if n in str(real)}


async def test_those_of_other_sites_are_counted_only_their_own(stack, tokens, listed):
    for caller in ("scoped", "narrowed"):
        client = stack.client(tokens[caller])
        fleet = await client.sites.summary()
        assert (fleet.site_count, [(g.name, g.site_count) for g in fleet.groups]) == (
            1,
            [("others", 1)],
        )
        assert [site.serial for site in await collect(client.sites.list())] == [listed[1].serial]


async def test_no_tool_tells_an_agent_of_a_site_beyond_its_token(stack, things, ghosts):
    site, token = things.site, await stack.admin.tokens.create("USER_AI", sites=OTHER_SITES)
    log = address(site, "ems-log", sub_type=things.log.sub_type)
    by_id = {"document_id": things.log.document_id}
    calls = [
        ("list_kinds", {}),
        ("list_sites", {}),
        ("list_sites", {"search": site.serial}),
        ("list_sites", {"group": HIDDEN_GROUP}),
        ("check_availability", scope(site)),
        ("request_data", scope(site)),
        ("query_data", scope(site)),
        ("summarise_failures", {"site": site.serial}),
        ("read_rows", address(site)),
        ("summarise_rows", {"document_id": things.chart.document_id}),
        *(
            (tool, each)
            for tool in ("list_files", "list_archive", "read_lines", "get_download_link")
            for each in (log, by_id)
        ),
    ]
    async with over_http(stack.url, token.token) as agent:
        assert {tool for tool, _ in calls} == {
            t.name for t in (await agent.client.list_tools()).tools
        }
        for tool, arguments in calls:
            real = json.dumps(arguments)
            of_real, of_unreal = [
                (await agent.client.call_tool(tool, json.loads(each))).content[0].text
                for each in (real, swapped(real, ghosts.items()))
            ]
            assert of_real == swapped(of_unreal, map(reversed, ghosts.items())), tool
            assert {n for n in ghosts if n in of_real} <= {n for n in ghosts if n in real}


@pytest.mark.parametrize(
    "name", [name for name in METHODS if RPCS[name][-2] == OK != RPCS[name][0]]
)
async def test_a_read_only_token_reads_what_its_user_does_and_changes_nothing(
    things, transports, name
):
    method = METHODS[name]
    reads = re.match("(Batch)?Get|List|Watch|Open|Create.*Link", method.name)
    request = await things.request(method) if reads else GetMessageClass(method.input_type)()
    assert await outcome(transports["grpc", "reader"], method, request) == (OK if reads else DENIED)


@pytest.mark.parametrize("route", FILE_METHODS)
async def test_a_file_route_serves_only_those_who_may_read_it(things, browsers, route):
    url = routes.url_for(await things.request(FILE_METHODS[route]))
    for (caller, http), status in zip(browsers.items(), FILE_ROUTES[route], strict=True):
        if caller == "agent" and route.startswith("/agent/"):
            chart = {"address": {"documentId": things.chart.document_id}}
            link = await http.post(f"{API}/agent/links", json=chart)
            signed = link.json()["link"]["url"]
        else:
            link = await http.post(f"{API}/links", json={"url": url})
            signed = link.json().get("url")
        seen = {
            "GET": await http.get(url),
            "HEAD": await http.head(url),
            "range": await http.get(url, headers={"range": "bytes=0-1"}),
            "cached": await http.get(url, headers={"if-none-match": "*"}),
            "link": await browsers["nobody"].get(signed) if signed else link,
        }
        expected = dict.fromkeys(seen, status)
        if status == 200:
            expected |= {"range": 206, "cached": 304}
        assert {how: reply.status_code for how, reply in seen.items()} == expected, caller


@pytest.mark.parametrize(
    "path", ["tasks/{}", "tasks/{}/items", "tasks/{}/documents", "tasks/{}:watch", "packages/{}"]
)
async def test_over_rest_a_stranger_cannot_tell_a_job_from_none(things, browsers, path):
    real = (things.task if path.startswith("tasks") else things.package).id
    unreal = real[::-1]
    replies = {who: await http.get(f"{API}/{path.format(real)}") for who, http in browsers.items()}
    assert [reply.status_code for reply in replies.values()] == [
        401,
        401,
        403,
        *[404] * 3,
        200,
        200,
    ]
    missing = await browsers["other"].get(f"{API}/{path.format(unreal)}")
    assert replies["other"].text == missing.text.replace(unreal, real)


async def test_a_file_cannot_be_read_through_a_task_that_does_not_bind_it(
    stack, things, user, site
):
    own, http = await ended_task(user, site), stack.http(user.token)
    for path in (
        f"documents/{things.chart.document_id}/file",
        f"documents/{things.log.document_id}/archive",
        f"documents/{things.log.document_id}/archive/file?path=log/a.txt",
        f"files/{things.recording.entry_id}",
    ):
        assert (await http.get(f"{API}/tasks/{own.id}/{path}")).status_code == 404, path


async def test_deleting_a_task_ends_its_links(stack, things, user):
    task = await ended_task(user, things.site)
    link, nobody = await user.tasks.link(task.id, things.chart.logical_path), stack.http()
    assert (await nobody.get(link.url)).status_code == 200
    await user.tasks.delete(task.id)
    assert (await nobody.get(link.url)).status_code == 404
