import pytest

from datadownload import errors, v1
from datadownload.routes import ROUTES, parse_url, route_for, url_for
from tests.gateway.scripted import API

AWKWARD = ["plain", "a/b", "..", ".", "-", "x:cancel", "100%", "%2F", "a?b=c#d", "三月 +&", ""]


@pytest.mark.parametrize("value", AWKWARD)
def test_path_values_stay_values_on_every_route(value):
    for route in ROUTES:
        request = route.new_request()
        for name in route.path_fields:
            setattr(request, name, value)
        assert parse_url(route.verb, url_for(request)) == (route.method, request)


def test_a_value_that_a_browser_would_resolve_goes_in_the_query():
    assert url_for(v1.OpenDeviceRawRequest(id="..")) == f"{API}/devices/-/raw?id=.."
    assert parse_url("GET", f"{API}/devices/-:watch?id=a%2Fb")[1].id == "a/b"


def test_each_request_type_belongs_to_one_route():
    assert all(route_for(route.new_request()) is route for route in ROUTES)


@pytest.mark.parametrize(
    "message",
    [
        v1.ListRequest(filter={"kind": "a&b=c", "empty": False, "state": 3}, page_size=5),
        v1.BatchGetTasksRequest(ids=["a", "", "a,b"]),
        v1.ListTasksRequest(all_users=True, created_after={}, created_before={"nanos": 5}),
        v1.ListUsersRequest(admin=False),
        v1.OpenTaskArchiveEntryRequest(id="t", document_id="d", path="log/三 +.txt"),
    ],
)
def test_a_query_gives_back_the_request(message):
    assert parse_url("GET", url_for(message))[1] == message


def test_a_file_url_has_no_read_options_and_tolerates_inline():
    url = url_for(v1.OpenRequest(document_id="d", format="csv", read={"info_only": True}))
    assert url == f"{API}/documents/d/file?format=csv"
    assert url_for(parse_url("GET", f"{url}&inline=true")[1]) == url


@pytest.mark.parametrize(
    "state", ["TASK_STATE_PARTIAL_SUCCESS", "PARTIAL_SUCCESS", "partial_success"]
)
def test_an_enum_may_be_spelt_in_full_or_short(state):
    assert parse_url("GET", f"{API}/tasks?state={state}")[1].state == v1.TASK_STATE_PARTIAL_SUCCESS


def test_parameters_take_proto_names_too():
    _, request = parse_url("GET", f"{API}/documents?filter.sub_type=201&page_size=2")
    assert request == v1.ListRequest(filter={"sub_type": "201"}, page_size=2)


def test_a_zone_offset_needs_no_escaping():
    _, request = parse_url("GET", f"{API}/tasks?createdAfter=1970-01-01T09:00:00+08:00")
    assert request.created_after.seconds == 3600


@pytest.mark.parametrize(
    ("url", "field"),
    [
        ("/tasks?colour=red", "colour"),
        ("/tasks?state=done", "state"),
        ("/tasks?state=99", "state"),
        ("/tasks?pageSize=many", "pageSize"),
        ("/tasks?pageSize=4294967296", "pageSize"),
        ("/tasks?pageSize=1&page_size=2", "pageSize"),
        ("/tasks?allUsers=maybe", "allUsers"),
        ("/tasks?createdAfter=2026-13-01T00:00:00Z", "createdAfter"),
        ("/tasks?site=%FF", "site"),
        ("/tasks/%FF", "id"),
        ("/tasks/t?id=u", "id"),
        ("/tasks/-?id=t&id=u", "id"),
        ("/documents?filter=x", "filter"),
        ("/documents?filter.empty=2", "filter.empty"),
        ("/packages/p/file?read.infoOnly=true", "read.infoOnly"),
    ],
)
def test_a_bad_parameter_is_named(url, field):
    with pytest.raises(errors.InvalidArgument) as raised:
        parse_url("GET", API + url)
    assert raised.value.metadata == {"field": field}


@pytest.mark.parametrize(
    "url", [f"{API}/nothing", f"{API}/tasks/t:cancel", f"//elsewhere{API}/tasks", ""]
)
def test_a_url_of_no_route_is_not_found(url):
    with pytest.raises(errors.NotFound):
        parse_url("GET", url)
