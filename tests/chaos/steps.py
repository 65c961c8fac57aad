"""The moments between two writes, which a signal sent at a random time would seldom hit.

A process wraps the product's methods that bound them. A trap is a file, which the first process
to reach the step takes. That process then kills itself, pauses itself, or holds the one call.
"""

import asyncio
import functools
import json
import os
import signal
from collections.abc import Callable
from dataclasses import dataclass

from datadownload_services.document.store.artifacts import Artifacts
from datadownload_services.document.store.catalogue import Catalogue
from datadownload_services.document.store.writes import Write
from datadownload_services.document.write.mirror import Mirror
from datadownload_services.document.write.stored_files import StoredFiles
from datadownload_services.file_request.rounds import Rounds
from datadownload_services.package.zips.packing import Packing
from datadownload_services.runtime.objects.ledger import Ledger
from datadownload_services.runtime.objects.object_writer import ObjectWriter
from datadownload_services.runtime.objects.s3 import ObjectStore
from datadownload_services.runtime.work.file_requests import HeldLease
from datadownload_services.task.fetch.endings import Endings
from datadownload_services.task.plan.planning import Planning
from datadownload_services.task.store.commits import Committer

FILES, RENDERS, PACKAGES = "DataDownloadBinary/", "DataDownloadRenderCache/", "DataDownloadPackage/"


@dataclass(frozen=True)
class Step:
    role: str
    moment: str
    owner: object
    method: str
    # Picks among the calls, by their arguments.
    when: Callable[..., bool] = lambda *arguments, **keywords: True


def _writes(prefix):
    return lambda writer: writer.key.startswith(prefix)


def _names(prefix):
    return lambda _, key, *arguments, **keywords: key.startswith(prefix)


def _publishes(prefix):
    return lambda _, keys, session: any(key.startswith(prefix) for key in keys)


def _deletes(write, *neighbours):
    return any(
        record.audit_event and record.is_missing
        for day in write.days.values()
        for record in day.changed.values()
    )


def _stores(*arguments):
    return not _deletes(*arguments)


def _commits(_, records):
    return not any(record.is_missing for record in records)


def _publishing(what, role, prefix):
    return {
        f"{what}-recorded": Step(role, "before", ObjectWriter, "finish", _writes(prefix)),
        f"{what}-uploaded": Step(role, "after", ObjectWriter, "finish", _writes(prefix)),
        f"{what}-switching": Step(role, "after", Ledger, "publish_all", _publishes(prefix)),
    }


STEPS = {
    "plan-begun": Step("plan-worker", "before", Planning, "step"),
    "plan-writing": Step("plan-worker", "after", Committer, "_write"),
    "body-fetched": Step("fetch-worker", "before", HeldLease, "commit"),
    "body-stored": Step("fetch-worker", "before", Endings, "succeed"),
    "result-writing": Step("fetch-worker", "after", Committer, "_write"),
    "lease-granted": Step("file-request", "after", Rounds, "_grant"),
    "lease-releasing": Step("file-request", "before", Rounds, "_end_rounds"),
    "lease-checked": Step("file-request", "after", Rounds, "_refusals"),
    "rows-copied": Step("document", "after", Write, "save", _stores),
    "rows-committed": Step("document", "before", Mirror, "follow", _commits),
    "rows-mirrored": Step("document", "after", Catalogue, "mirror"),
    "renders-cleared": Step("document", "after", Artifacts, "clear_before"),
    **_publishing("file", "document", FILES),
    "rows-compared": Step("document", "after", Write, "rows_that_differ"),
    "files-weighed": Step("document", "after", StoredFiles, "_weigh_draft"),
    "file-published": Step("document", "after", StoredFiles, "put"),
    "render-reserved": Step("document", "after", Artifacts, "reserve"),
    **_publishing("render", "document", RENDERS),
    "render-published": Step("document", "after", Artifacts, "publish"),
    "rows-deleting": Step("document", "after", Write, "save", _deletes),
    "rows-deleted": Step("document", "before", Mirror, "follow", lambda *call: not _commits(*call)),
    "file-deleting": Step("document", "after", StoredFiles, "_remove_files"),
    "file-deleted": Step("document", "after", StoredFiles, "delete"),
    "object-removed": Step("document", "after", ObjectStore, "remove", _names(FILES)),
    "package-begun": Step("package-worker", "before", Packing, "pack"),
    **_publishing("package", "package-worker", PACKAGES),
    "package-removed": Step("package", "after", Ledger, "remove_now", _names(PACKAGES)),
}


class Trap:
    """`action` is "kill", "pause" or "hold". With `about`, the call's arguments must mention it."""

    def __init__(self, folder, step, action, about=""):
        assert step in STEPS
        self._set, self._sprung = folder / step, folder / f"{step}.sprung"
        self._order = {"action": action, "about": about}
        self.set()

    def set(self):
        self._sprung.unlink(missing_ok=True)
        draft = self._set.with_suffix(".draft")
        draft.write_text(json.dumps(self._order))
        draft.rename(self._set)

    def is_sprung(self):
        return self._sprung.exists()

    def withdraw(self):
        self._set.unlink(missing_ok=True)

    def release(self):
        """Let a held call go on."""
        self._sprung.unlink(missing_ok=True)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.withdraw()
        self.release()


def install(folder, roles):
    for name, step in STEPS.items():
        if step.role in roles:
            setattr(step.owner, step.method, _trapped(step, folder / name))


def _trapped(step, trap):
    original = getattr(step.owner, step.method)

    @functools.wraps(original)
    async def call(*arguments, **keywords):
        chosen = step.when(*arguments, **keywords)
        if chosen and step.moment == "before":
            await _spring(trap, arguments)
        result = await original(*arguments, **keywords)
        if chosen and step.moment == "after":
            await _spring(trap, arguments)
        return result

    return call


async def _spring(trap, arguments):
    sprung = trap.with_suffix(".sprung")
    try:
        order = json.loads(trap.read_text())
        if order["about"] not in repr(arguments):
            return
        trap.rename(sprung)
    except FileNotFoundError:
        return
    if order["action"] == "hold":
        while sprung.exists():
            await asyncio.sleep(0.02)
    else:
        os.kill(os.getpid(), {"kill": signal.SIGKILL, "pause": signal.SIGSTOP}[order["action"]])
