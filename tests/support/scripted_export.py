"""An export module for an entry point, which does what a test's `Script` says."""

from datadownload_services import plugins

_scripts = []


class Script:
    """`errors` are raised by the builder in turn, where None lets a call pass."""

    def __init__(self, fetch, *, estimate=None, errors=()):
        self.filters = {"script": len(_scripts)}
        self.calls = []
        self._fetch, self._estimate, self._errors = fetch, estimate, iter(errors)
        _scripts.append(self)

    def build(self):
        if error := next(self._errors, None):
            raise error
        return plugins.ExportTable("Scripted", ["n"], lambda *a: self.fetch(*a), self._estimate)

    async def fetch(self, after, limit):
        self.calls.append((after, limit))
        return await self._fetch(after, limit)


async def _build(user, filters):
    return _scripts[int(filters["script"])].build()


MODULE = plugins.ExportModule("Scripted", _build, ["script"], admin_only=False)
