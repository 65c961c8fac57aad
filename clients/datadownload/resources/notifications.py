"""`client.notifications`"""

from collections.abc import AsyncGenerator

from datadownload import v1
from datadownload.arguments import Strings, strings
from datadownload.channel import Channel
from datadownload.paging import PAGE_SIZE, rows
from datadownload.v1.stubs import AccountService


class AsyncNotifications:
    """Word of the caller's tasks and packages that have ended."""

    def __init__(self, channel: Channel) -> None:
        self._service = AccountService(channel)

    def list(self, *, unread_only: bool = False) -> AsyncGenerator[v1.Notification, None]:
        """Notifications, newest first."""
        request = v1.ListNotificationsRequest(unread_only=unread_only, page_size=PAGE_SIZE)
        return rows(self._service.list_notifications, request, lambda page: page.notifications)

    async def unread_count(self) -> int:
        """How many are unread."""
        page = await self._service.list_notifications(v1.ListNotificationsRequest(page_size=1))
        return page.unread_count

    async def mark_read(self, notification_ids: Strings) -> None:
        """Mark these as read."""
        # To the server, no ids means all of them.
        if ids := strings(notification_ids):
            await self._service.mark_notifications_read(v1.MarkNotificationsReadRequest(ids=ids))

    async def mark_all_read(self) -> None:
        """Mark every one as read."""
        await self._service.mark_notifications_read(v1.MarkNotificationsReadRequest())
