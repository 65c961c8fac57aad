"""What keeps the upgrade test from passing for no reason. These need no server."""

import tomllib

import pytest

from tests.upgrade.differences import differences
from tests.upgrade.reading import Question
from tests.upgrade.releases import RELEASES, ROOT

QUESTION = Question("alice", "/tasks/1/items")
BEFORE = {"items": [{"state": "success", "rowCount": 0}]}


def test_the_recorded_release_is_the_newest_that_is_upgraded_from():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())

    assert project["tool"]["lint-protos"]["released-commit"] == RELEASES[-1].commit


@pytest.mark.parametrize(
    ("items", "fields"),
    [
        ([{"state": "success", "rowCount": 0, "new": 1}], []),
        ([{"state": "failed", "rowCount": 0}], []),
        ([{"state": "failed", "rowCount": 1}], ["items.0.rowCount"]),
        ([{"state": "success"}], ["items.0.rowCount"]),
        ([], ["items"]),
        (BEFORE["items"] * 2, ["items"]),
    ],
)
def test_only_a_new_field_or_an_allowed_change_is_no_difference(items, fields):
    allowances = [("/tasks/1/*", "items.*.state"), ("/tasks/2/*", "*")]

    found = differences({QUESTION: BEFORE}, {QUESTION: {"items": items}}, allowances)

    assert [each.field for each in found] == fields
