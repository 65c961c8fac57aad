import json
import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from datadownload_services.local import child_log
from datadownload_services.local.supervisor import Program, supervising
from datadownload_services.runtime.settings import StartupError
from tests.local.harness import eventually, is_running


def script(name, code, **options):
    """A child that counts as ready once it has printed "ready"."""

    async def ready(child):
        return "ready" in child.log.recent_lines()

    source = f"import os, signal, subprocess, sys\n{code}"
    return Program(name, [sys.executable, "-uc", source], dict(os.environ), ready, **options)


def idler(name, before="", **options):
    return script(name, f"{before}\nprint('ready')\nwhile True: signal.pause()", **options)


async def test_a_child_that_keeps_dying_is_restarted_ever_more_slowly(tmp_path, capsys):
    async with supervising(tmp_path) as supervisor:
        child = (await supervisor.start(idler("frail")))["frail"]
        for _ in range(2):
            pid = child.pid
            os.kill(pid, signal.SIGKILL)
            await eventually(lambda pid=pid: child.pid != pid)
        assert is_running(child.pid)

    first, second = capsys.readouterr().err.splitlines()
    assert first.startswith("frail ended by signal 9; restarting in 0.25 s")
    assert "restarting in 0.5 s" in second


async def test_what_a_dead_child_had_started_ends_with_it(tmp_path):
    spawn = "print(subprocess.Popen([sys.executable, '-c', 'import signal; signal.pause()']).pid)"
    async with supervising(tmp_path) as supervisor:
        child = (await supervisor.start(idler("parent", spawn), restart=False))["parent"]
        grandchild = int(child.log.recent_lines()[0])

        os.kill(child.pid, signal.SIGKILL)

        assert await child.wait() == -signal.SIGKILL
        await eventually(lambda: not is_running(grandchild))


async def test_stages_stop_in_reverse_and_a_paused_child_still_stops_cleanly(tmp_path):
    order = tmp_path / "order"

    def recording(name):
        note = f"open({str(order)!r}, 'a').write('{name} ')"
        return idler(name, f"signal.signal(signal.SIGTERM, lambda *_: ({note}, sys.exit()))")

    async with supervising(tmp_path) as supervisor:
        for name in ("store", "service", "gateway"):
            children = await supervisor.start(recording(name))
        os.kill(children["gateway"].pid, signal.SIGSTOP)

    assert order.read_text().split() == ["gateway", "service", "store"]


async def test_a_child_that_ignores_the_stop_signal_is_killed(tmp_path):
    deaf = idler("deaf", "signal.signal(signal.SIGTERM, signal.SIG_IGN)", stop_timeout=0.1)
    async with supervising(tmp_path) as supervisor:
        child = (await supervisor.start(deaf))["deaf"]

    assert child.exit_code() == -signal.SIGKILL


async def test_a_child_that_fails_during_the_start_gives_its_reason_and_stops_the_rest(tmp_path):
    failing = script("failing", "print('Error: the port is odd'); print('bye'); sys.exit(1)")
    async with supervising(tmp_path) as supervisor:
        healthy = (await supervisor.start(idler("healthy")))["healthy"]
        with pytest.raises(StartupError, match=r"^failing did not start: the port is odd \(see "):
            await supervisor.start(failing)

    assert not is_running(healthy.pid)


async def test_a_missing_program_is_named(tmp_path):
    async with supervising(tmp_path) as supervisor:
        with pytest.raises(StartupError, match=r"absent did not start: .*No such file"):
            await supervisor.start(replace(idler("absent"), command=[tmp_path / "absent"]))


async def test_a_log_is_bounded_and_its_child_goes_on_writing(tmp_path, monkeypatch):
    monkeypatch.setattr(child_log, "MAX_BYTES", 1000)
    talk = "print('x' * 5000); signal.signal(signal.SIGUSR1, lambda *_: os.write(1, b'more'))"
    async with supervising(tmp_path) as supervisor:
        child = (await supervisor.start(idler("chatty", talk)))["chatty"]
        older = tmp_path / "logs/chatty.log.1"
        await eventually(older.exists)
        os.kill(child.pid, signal.SIGUSR1)
        await eventually(lambda: child.log.path.read_text() == "more")

    assert older.stat().st_size == 1000
    assert older.read_text().endswith("ready\n")


async def test_a_stranger_with_a_recorded_pid_is_left_alone(tmp_path):
    async with supervising(tmp_path) as supervisor:
        await supervisor.start(idler("gone"))
        entry = json.loads((tmp_path / "run/gone.json").read_text())
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as stranger:
        entry |= {"pid": stranger.pid, "supervisor_started": "before a kill"}
        (tmp_path / "run/gone.json").write_text(json.dumps(entry))
        (tmp_path / "run/cut-short.json").write_text('{"pid": ')

        async with supervising(tmp_path):
            assert stranger.poll() is None


async def test_a_copy_of_a_live_directory_does_not_end_the_children_of_the_original(tmp_path):
    async with supervising(tmp_path / "original") as supervisor:
        child = (await supervisor.start(idler("live"), restart=False))["live"]
        subprocess.run(["cp", "-R", tmp_path / "original", tmp_path / "copy"], check=True)

        async with supervising(tmp_path / "copy"):
            assert child.exit_code() is None
