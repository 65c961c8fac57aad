from tests.chaos.faults import TYPES
from tests.chaos.run import run


async def test_nothing_is_lost_under_a_fault_of_each_type(launcher, tmp_path):
    outcome = await run(launcher, tmp_path, seed=1, count=len(TYPES), say=print)

    assert outcome.problems == [], outcome.summary()
    assert outcome.checked["files compared with the upstream's"] > 0
    assert outcome.checked["ZIPs opened"] > 0
    assert sum(targets.total() for targets in outcome.faults.values()) == len(TYPES)
