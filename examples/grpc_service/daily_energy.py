"""Prints a site's solar energy on one day: daily_energy.py HOST:PORT SITE DATE"""

import json
import os
import sys
import uuid
from datetime import datetime
from itertools import pairwise

import grpc

from datadownload import v1
from datadownload.v1.task_service_pb2_grpc import TaskServiceStub

DEADLINE = 600


def solar_kwh(channel: grpc.Channel, token: str, site: str, date: str) -> float:
    tasks = TaskServiceStub(channel)
    call = {"metadata": [("authorization", f"Bearer {token}")], "timeout": DEADLINE}
    request = v1.CreateTaskRequest(
        sites=[site],
        start_date=date,
        end_date=date,
        selections=[v1.Selection(kind="power-flow")],
        # With this, sending the request again makes no second task.
        request_id=str(uuid.uuid4()),
    )
    task_id = tasks.CreateTask(request, **call).id
    # The stream ends after a final state.
    *_, task = tasks.WatchTask(v1.WatchTaskRequest(id=task_id), **call)
    items = tasks.ListItems(v1.ListItemsRequest(id=task_id), **call).items
    if task.state != v1.TASK_STATE_COMPLETE:
        raise LookupError(task.error or items[0].last_failure.reason)
    if items[0].state == v1.ITEM_STATE_SKIPPED:
        return 0
    opening = v1.OpenTaskDocumentRequest(
        id=task_id, document_id=items[0].document_id, format="json"
    )
    rows = json.loads(b"".join(c.data for c in tasks.OpenTaskDocument(opening, **call)))["rows"]
    points = [(datetime.fromisoformat(row["deviceTimeUtc"]), row["powerSun"] or 0) for row in rows]
    return (
        sum(kw * (end - start).total_seconds() for (start, kw), (end, _) in pairwise(points)) / 3600
    )


def main(address: str, site: str, date: str) -> None:
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        try:
            print(f"{solar_kwh(channel, os.environ['DATADOWNLOAD_TOKEN'], site, date):.2f} kWh")
        except grpc.RpcError as error:
            sys.exit(f"{error.code().name}: {error.details()}")
        except LookupError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
