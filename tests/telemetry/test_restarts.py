from tests.telemetry import restarts


async def test_no_restart_loses_or_reorders_a_message_or_doubles_its_events(tmp_path):
    outcome = await restarts.run(tmp_path, 6000)

    assert outcome.is_right, outcome
    assert (outcome.accepted, len(outcome.faults)) == (6000, 4)
