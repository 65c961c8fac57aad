"""What users ask of exports: a job, and the template of file names."""

from datadownload import v1
from datadownload.errors import InvalidArgument
from datadownload_services.package.admission import Admission
from datadownload_services.package.exports import naming
from datadownload_services.package.exports.registry import Modules
from datadownload_services.package.exports.writing import FORMATS
from datadownload_services.package.records import MAIN_QUEUE, Order, Package, PackageType
from datadownload_services.package.store.singles import Singles
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.lengths import check_length
from datadownload_services.runtime.rpc.etags import etag_of, require_unchanged
from datadownload_services.runtime.stores.mongo import Mongo, Session
from datadownload_services.runtime.work.outbox import Outbox

_MAX_FILTER = 4000
# A page may send its list's whole query.
_IGNORED = ("pageSize", "pageToken")


class Exports:
    def __init__(
        self,
        modules: Modules,
        admission: Admission,
        mongo: Mongo,
        singles: Singles,
        outbox: Outbox,
        clock: Clock,
    ) -> None:
        self.modules = modules
        self._admission = admission
        self._mongo = mongo
        self._singles = singles
        self._outbox = outbox
        self._clock = clock

    async def create(self, request: v1.CreateExportRequest, user: v1.User) -> Package:
        extension = request.format or next(iter(FORMATS))
        if extension not in FORMATS:
            raise InvalidArgument.of("format", f"choose from {', '.join(FORMATS)}")
        filters = {k: text for k, text in request.filters.items() if text and k not in _IGNORED}
        for name, text in filters.items():
            check_length(f"filters.{name[:60]}", text, _MAX_FILTER)
        table = await self.modules.table(request.module, user, filters)
        name = naming.file_name(
            await self.template(), request.module, table.title, self._clock(), extension
        )
        order = Order(
            type=PackageType.EXPORT,
            module=request.module,
            filters=tuple(sorted(filters.items())),
            format=extension,
            queue=MAIN_QUEUE,
            title=table.title,
            file_name=name,
            total=table.estimate or 0,
        )
        return await self._admission.submit(order, user, request, request.request_id)

    async def template(self, session: Session | None = None) -> v1.NameTemplate:
        return await self._singles.template(session) or naming.DEFAULT

    async def set_template(self, template: v1.NameTemplate, etag: str, user: v1.User) -> None:
        example = self.preview(template).example

        async def steps(session: Session) -> None:
            require_unchanged(etag, _etag(await self.template(session)))
            await self._singles.set_template(template, session)
            await self._outbox.audit(user, "export.naming", "template", example, session)

        await self._mongo.transaction(steps)

    def preview(self, template: v1.NameTemplate) -> v1.ExportNaming:
        naming.check(template)
        example = naming.file_name(template, "tasks", "Tasks", self._clock(), next(iter(FORMATS)))
        return v1.ExportNaming(
            template=template,
            example=example,
            time_formats=naming.TIME_FORMATS,
            etag=_etag(template),
        )


def _etag(template: v1.NameTemplate) -> str:
    return etag_of(template.SerializeToString(deterministic=True).hex())
