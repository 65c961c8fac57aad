"""What happens to a webhook: it is created, told of events, tested and deleted."""

import base64
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from datadownload import v1
from datadownload.errors import ResourceExhausted
from datadownload_services.account.credentials import Credentials
from datadownload_services.account.store.events import AuditLog
from datadownload_services.account.store.webhooks import WebhookStore
from datadownload_services.account.webhook_records import Delivery, Webhook
from datadownload_services.account.webhooks.events import chosen_events, delivery_of, trial_of
from datadownload_services.account.webhooks.posting import Posting
from datadownload_services.account.webhooks.targets import target
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.ids import new_id
from datadownload_services.runtime.lengths import check_length
from datadownload_services.runtime.safe import Safe
from datadownload_services.runtime.settings import WebhookSettings
from datadownload_services.runtime.stores.mongo import Mongo, Session

_MAX_DESCRIPTION = 200


@dataclass(frozen=True, kw_only=True)
class Webhooks:
    mongo: Mongo
    store: WebhookStore
    credentials: Credentials
    posting: Posting
    safe: Safe
    audit: AuditLog
    settings: WebhookSettings
    clock: Clock

    async def create(self, request: v1.CreateWebhookRequest, user: v1.User) -> v1.Webhook:
        """As a message, since no record holds the secret as it is."""
        text, events = request.url.strip(), chosen_events(request.events)
        url = target(text, self.settings.hosts)
        check_length("description", request.description, _MAX_DESCRIPTION)
        if request.validate_only:
            return v1.Webhook(url=text, events=events, description=request.description)
        secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
        mandate, now = await self.credentials.issue_mandate(user), self.clock()
        webhook = Webhook(
            id=(webhook_id := new_id(now)),
            owner_id=user.id,
            owner=user.name,
            via=user.reach.token.id,
            url=text,
            events=events,
            description=request.description,
            secret=self.safe.seal(secret, webhook_id),
            mandate_id=mandate.id,
            expires_at=mandate.expires_at,
            created_at=now,
        )

        async def steps(session: Session) -> None:
            if await self.store.add(webhook, session) > (most := self.settings.max_per_user):
                raise ResourceExhausted(
                    f"{user.name} has reached the limit on webhooks, which is {most:,}; delete one",
                    reason="TOO_MANY_WEBHOOKS",
                )
            # Many receivers have a secret of their own in the path.
            await self.audit.note(user, "webhook.create", webhook.id, str(url.origin()), session)

        await self.mongo.transaction(steps)
        message = webhook.message
        message.secret = secret
        return message

    async def announce(self, notifications: Sequence[v1.Notification]) -> None:
        """A whole batch costs one read if none of its users has a webhook."""
        webhooks = await self.store.of_owners({each.user_id for each in notifications})
        deliveries = (
            delivery_of(notification, webhook)
            for notification in notifications
            for webhook in webhooks
            if webhook.owner_id == notification.user_id
            and webhook.via in ("", notification.token_id)
        )
        await self.store.add_deliveries(list(filter(None, deliveries)))

    async def test(self, webhook_id: str, user: v1.User) -> Delivery:
        webhook = await self.store.get(webhook_id, user)
        delivery = trial_of(webhook, self.clock())
        delivery = delivery.after(await self.posting.attempt(webhook, delivery))
        await self.store.add_deliveries([delivery])
        return delivery

    async def delete(self, webhook_id: str, user: v1.User) -> None:
        async def steps(session: Session) -> None:
            await self.store.delete(webhook_id, user, session)
            await self.audit.note(user, "webhook.delete", webhook_id, session=session)

        await self.mongo.transaction(steps)
        # They may be too many for a transaction. Any that are left are never sent, and expire.
        await self.store.remove_deliveries(webhook_id)
