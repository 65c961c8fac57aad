"""Who is told that a job has ended, in the transaction that ends it."""

from datadownload import v1
from datadownload_services.package.messages import notification_message, record_message
from datadownload_services.package.records import Package, PackageType
from datadownload_services.runtime.stores.mongo import Session
from datadownload_services.runtime.work.outbox import Mail, Outbox


class Endings:
    def __init__(self, outbox: Outbox, extract_records: Mail[v1.ExtractRecord]) -> None:
        self.extract_records = extract_records
        self._outbox = outbox

    async def announce(self, ended: Package, session: Session) -> None:
        await self._outbox.notify(notification_message(ended), session)
        if ended.type is PackageType.EXTRACT:
            await self.extract_records.add(record_message(ended), session)
