import hashlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datadownload import v1
from datadownload_services.kinds.identity import document_id, is_document_id, request_key

FIELDS = {
    "kind": "mqtt-log",
    "site": "S1",
    "date": "2026-01-02",
    "sub_type": "203",
    "zone": {"name": "UTC"},
    "source": {"name": "default", "revision": "1"},
    "content_version": "1",
}


def key(**changes):
    return request_key(v1.Unit(**FIELDS | changes))


def test_the_key_of_a_stored_document_never_changes():
    encoded = b'["mqtt-log","S1","","2026-01-02","203",null,[],"UTC","1","default","1"]'

    assert key() == hashlib.sha256(encoded).hexdigest()
    assert is_document_id(document_id(key()))


@pytest.mark.parametrize(
    "change",
    [
        {"kind": "ems-log"},
        {"site": "s1"},
        {"device": "S1"},
        {"date": "2026-01-03"},
        {"sub_type": "204"},
        {"dev_type": 0},
        {"parameters": {"detail": ""}},
        {"zone": {"name": "+00:00"}},
        {"content_version": "2"},
        {"source": {"name": "demo", "revision": "1"}},
        {"source": {"name": "default", "revision": "2"}},
    ],
    ids=str,
)
def test_whatever_changes_the_content_changes_the_key(change):
    assert key(**change) != key()


def test_a_devices_key_does_not_hold_its_site():
    assert key(device="D", site="S1") == key(device="D", site="S2")


def test_the_order_of_parameters_does_not_matter():
    assert key(parameters={"a": "1", "b": "2"}) == key(parameters={"b": "2", "a": "1"})


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.text('a",\\:/[]\0é', min_size=1, max_size=8))
def test_text_cannot_move_between_fields_unnoticed(text):
    splits = [(text[:cut], text[cut:]) for cut in range(len(text) + 1)]

    assert len({key(date=a, sub_type=b) for a, b in splits}) == len(splits)
    assert len({key(parameters={a: b}) for a, b in splits}) == len(splits)
    assert len({key(source={"name": a, "revision": b}) for a, b in splits}) == len(splits)
