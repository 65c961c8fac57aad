from contextlib import closing

import pytest

from datadownload import v1
from datadownload_services.kinds import power_flow
from datadownload_services.kinds.registry import Kinds
from datadownload_services.package.zips.merge_plan import MergePlan


@pytest.mark.parametrize("task_ids", [("1", "2"), ("2", "1")])
def test_of_two_documents_for_one_day_the_later_tasks_is_merged(task_ids):
    with closing(MergePlan(Kinds([power_flow.KIND]))) as plan:
        for task_id in task_ids:
            day = {"kind": "power-flow", "site": "A", "date": "2025-03-10"}
            plan.take(task_id, [v1.TaskDocument(document_id=f"of {task_id}", **day)])

        [table] = plan.tables()
        [[(task_id, file)]] = table.pages(10)

    assert (task_id, file.document_id) == ("2", "of 2")
