"""Switches fencing off in this process, so that any round may write to any document."""

from datadownload_services.document.revisions import Day


def install():
    assert Day.require_round
    Day.require_round = lambda day, round_id: None
