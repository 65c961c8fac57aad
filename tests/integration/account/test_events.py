from datetime import UTC, timedelta

import pytest

from datadownload import v1
from datadownload.errors import Unauthenticated
from datadownload_services.runtime.clock import timestamp
from datadownload_services.runtime.ids import new_id
from datadownload_services.runtime.work.outbox import audit_entry
from tests.support.waiting import collect, eventually

PASSWORD = "correct horse"


async def record(core, *events):
    accounts = core.stack.process.peers("task").accounts
    await accounts.record_events(v1.RecordEventsRequest(events=events))


async def audited(core, **filters):
    return await collect(core.stack.admin.audit.list(**filters))


def ended(core, user, minutes_ago, **subject):
    time = core.clock() - timedelta(minutes=minutes_ago)
    notification = v1.Notification(
        id=new_id(time), time=timestamp(time), user_id=user.id, state="complete", **subject
    )
    return v1.Event(notification=notification)


async def test_every_change_to_an_account_is_audited_newest_first(core):
    user = await core.stack.user(password=PASSWORD)
    await core.stack.admin.users.update(user.name, add_grants=["ems-log:*"])
    await user.users.set_password(password=PASSWORD, current_password=PASSWORD)
    [token] = await collect(user.tokens.list())
    await user.tokens.revoke(token.id)

    entries = await audited(core, target=user.name)

    assert [(entry.user, entry.action) for entry in reversed(entries)] == [
        ("admin", "user.create"),
        ("admin", "token.create"),
        ("admin", "user.update"),
        (user.name, "user.set_password"),
        (user.name, "token.revoke"),
    ]
    assert entries[2].detail == "+ems-log:*"


async def test_sign_ins_are_logged_with_their_outcome(core):
    user, audit = await core.stack.user(password=PASSWORD), core.stack.admin.audit
    await user.users.sign_in(user.name, password=PASSWORD)
    with pytest.raises(Unauthenticated):
        await user.users.sign_in(user.name, password="wrong")

    async def actions(**filters):
        return [entry.action for entry in await collect(audit.sign_ins(user=user.name, **filters))]

    assert await actions() == ["sign_in.failed", "sign_in"]
    assert await actions(failed=True) == ["sign_in.failed"]
    assert await actions(failed=False) == ["sign_in"]


async def test_the_audit_log_drops_repeats_and_filters_by_time_and_action(core):
    user, now = v1.User(id="1", name="Auditee"), core.clock().replace(microsecond=0)
    times = [now - timedelta(days=days) for days in (3, 2, 1)]
    events = [
        v1.Event(audit_entry=audit_entry(time, user, f"act.{n}", "thing"))
        for n, time in enumerate(times)
    ]

    await record(core, *events, events[0])
    await record(core, *events)

    assert len(await audited(core, user="auditee")) == 3
    [middle] = await audited(core, user="Auditee", after=times[1], before=times[2])
    assert middle.time.ToDatetime(UTC) == times[1]
    assert await audited(core, user="Auditee", action="act.1") == [middle]


async def test_a_download_is_audited_and_a_look_at_its_size_is_not(core, upstream):
    document = await core.fetch(core.unit(upstream.add_site()))
    http = core.stack.http(core.stack.admin_token)
    url = f"/api/dataDownload/documents/{document.id}/file"

    await http.head(url, params={"format": "json"})
    await http.get(url, params={"format": "csv"})

    [entry] = await eventually(lambda: audited(core, target=document.id))
    assert (entry.user, entry.action) == ("admin", "document.download")
    assert entry.detail.endswith(".csv")


async def test_a_user_sees_their_own_notifications_once_and_newest_first(core):
    user, other = await core.stack.user(), await core.stack.user()
    events = ended(core, user, 2, task_id="t"), ended(core, user, 1, package_id="p")

    await record(core, *events, *events, ended(core, other, 1, task_id="theirs"))

    newer, older = await collect(user.notifications.list())
    assert (newer.package_id, older.task_id, older.state) == ("p", "t", "complete")


async def test_only_its_user_marks_a_notification_read_and_a_repeat_leaves_it_so(core):
    user, other = await core.stack.user(), await core.stack.user()
    first, second = ended(core, user, 2, task_id="a"), ended(core, user, 1, task_id="b")
    await record(core, first, second)

    await other.notifications.mark_read([second.notification.id])
    await user.notifications.mark_read([first.notification.id])
    await record(core, first)

    assert [n.task_id for n in await collect(user.notifications.list(unread_only=True))] == ["b"]
    assert await user.notifications.unread_count() == 1
    await user.notifications.mark_all_read()
    assert await user.notifications.unread_count() == 0
