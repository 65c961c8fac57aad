"""ZIPs with reports, and scripts for a server that hands them out."""

import hashlib
import io
import json
import warnings
import zipfile

from datadownload import v1
from tests.gateway.scripted import stored_file

REPORT = "DataDownloadReport.json"
FILES = {"ROME/PowerFlow/2026-09-10.json": b'{"rows": []}' * 50, "站点/日报.csv": b"a,b\r\n1,2\r\n"}

KINDS = [
    v1.Kind(name="power-flow", daily=True, formats=["html", "json", "csv"]),
    v1.Kind(name="mqtt-log", daily=True, formats=["xlsx", "csv"], sub_type_name="cmdType"),
    v1.Kind(name="ems-log", daily=True, sub_type_name="logType", sub_types=["Run", "Batt"]),
    v1.Kind(
        name="fault-record",
        daily=True,
        dev_types=[
            v1.DeviceType(dev_type=0, name="aPower"),
            v1.DeviceType(dev_type=1, name="aGate"),
        ],
    ),
]


def report_of(files=FILES, **fields):
    entries = [
        {
            "path": path,
            "size": len(data),
            "sha256": hashlib.sha256(data).hexdigest(),
            "kind": "power-flow",
            "site": "ROME",
            "device": None,
            "date": "2026-09-10",
            "rows": None,
            "final": True,
        }
        for path, data in files.items()
    ]
    return {"complete": True, "tasks": [], "files": entries, "empty": [], "failures": []} | fields


def zip_of(members, report=None, compression=zipfile.ZIP_STORED):
    """`members` are pairs, so that a name can repeat."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Duplicate name")
        for name, data in members:
            archive.writestr(name, data)
        if report is not None:
            archive.writestr(REPORT, report if isinstance(report, bytes) else json.dumps(report))
    return buffer.getvalue()


def in_turn(*scripts):
    """A script that answers each call with the next of these, and then keeps to the last."""
    waiting = list(scripts)

    def steps(request):
        script = waiting.pop(0) if len(waiting) > 1 else waiting[0]
        return script(request) if callable(script) else script

    return steps


def script_package(backend, data):
    job = {"id": "p1", "type": v1.PACKAGE_TYPE_TASKS}
    backend.script["CreatePackage"] = [v1.Package(**job, state=v1.PACKAGE_STATE_PENDING)]
    backend.script["WatchPackage"] = [v1.Package(**job, state=v1.PACKAGE_STATE_COMPLETE)]
    backend.script["GetPackage"] = [v1.Package(**job, state=v1.PACKAGE_STATE_COMPLETE)]
    backend.script["OpenPackage"] = stored_file(data)


def script_download(backend, state=v1.TASK_STATE_COMPLETE, report=None, **task):
    ended = v1.Task(id="t1", state=state, **task)
    backend.script["ListKinds"] = [v1.ListKindsResponse(kinds=KINDS)]
    backend.script["CreateTask"] = [v1.Task(id="t1", state=v1.TASK_STATE_PENDING)]
    backend.script["GetTask"] = backend.script["WatchTask"] = [ended]
    script_package(backend, zip_of(FILES.items(), report or report_of()))


def requests(backend, method):
    return [call.request for call in backend.calls if call.method == method]
