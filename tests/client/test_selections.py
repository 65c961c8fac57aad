from datetime import UTC, date, datetime

import pytest

from datadownload import InvalidArgument, v1
from datadownload.arguments import day_text, latest_today
from datadownload.resources import kinds
from datadownload.selections import check_format, select
from tests.client.samples import KINDS, requests


@pytest.mark.parametrize(
    ("choices", "sub_types", "dev_types"),
    [
        ("power-flow", [], []),
        (["mqtt-log:201, 202，203,"], ["201", "202", "203"], []),
        (["mqtt-log:201", "mqtt-log:202,201"], ["201", "202"], []),
        (["mqtt-log", "mqtt-log:201"], ["201"], []),
        (["mqtt-log:1", v1.Selection(kind="mqtt-log", sub_types=["2"])], ["1", "2"], []),
        (["ems-log:Run", "ems-log"], [], []),
        (["fault-record:0,agate", "fault-record:9,1"], [], [0, 1, 9]),
        (["fault-record", "fault-record:1"], [], []),
    ],
)
def test_choices_of_one_kind_become_one_selection(choices, sub_types, dev_types):
    (selection,) = select(choices, KINDS)
    assert (selection.sub_types, selection.dev_types) == (sub_types, dev_types)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ("powerflow", "no kind 'powerflow'; choose from power-flow, mqtt-log"),
        ("ems-log:", "nothing follows the colon"),
        ("fault-record:-1", r"not a devType of fault-record; use 0 \(aPower\)"),
        ("fault-record:99999999999", "not a devType"),
    ],
)
def test_a_bad_choice_is_explained(choice, message):
    with pytest.raises(InvalidArgument, match=message):
        select(choice, KINDS)


def test_a_format_needs_one_chosen_kind_that_has_it():
    check_format("json", select(["power-flow", "mqtt-log:1", "ems-log"], KINDS), KINDS)
    with pytest.raises(InvalidArgument, match="choose from xlsx, csv"):
        check_format("json", select("mqtt-log:1", KINDS), KINDS)
    with pytest.raises(InvalidArgument, match="come as stored"):
        check_format("json", select("ems-log", KINDS), KINDS)


def test_today_turns_over_when_it_does_in_the_earliest_zone():
    assert latest_today(datetime(2026, 9, 10, 9, 59, tzinfo=UTC)) == date(2026, 9, 10)
    assert latest_today(datetime(2026, 9, 10, 10, 0, tzinfo=UTC)) == date(2026, 9, 11)


@pytest.mark.parametrize("day", ["2026-09-01", date(2026, 9, 1), datetime(2026, 9, 1, 23)])
def test_a_day_may_be_text_or_a_date(day):
    assert day_text(day) == "2026-09-01"


async def test_kinds_are_listed_again_only_for_an_unknown_one_or_after_a_minute(
    backend, scripted_client, monkeypatch
):
    async def listings_after_creating(kind):
        await scripted_client.tasks.create("SITE-1", kinds=kind)
        return len(requests(backend, "ListKinds"))

    monkeypatch.setattr(kinds, "monotonic", lambda: 0)
    backend.script["CreateTask"] = [v1.Task(id="t1")]
    backend.script["ListKinds"] = [v1.ListKindsResponse(kinds=KINDS[:2])]
    assert await listings_after_creating("power-flow") == 1
    assert await listings_after_creating("mqtt-log:201") == 1

    backend.script["ListKinds"] = [v1.ListKindsResponse(kinds=KINDS)]
    assert await listings_after_creating("fault-record:aGate") == 2
    assert requests(backend, "CreateTask")[-1].selections[0].dev_types == [1]

    monkeypatch.setattr(kinds, "monotonic", lambda: 60)
    assert await listings_after_creating("power-flow") == 3
