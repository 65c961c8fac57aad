"""One fault run, from starting the stores to the checker's verdict."""

from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass

from datadownload_services.local.data_directory import claim
from datadownload_services.local.stores import STORES, start_stores
from datadownload_services.local.supervisor import supervising
from tests.chaos.checker import Checker
from tests.chaos.cluster import REPLICAS, running_cluster
from tests.chaos.faults import Faults, faults_from
from tests.chaos.upstream import running_upstream
from tests.chaos.workload import Workload

_SETTINGS = {
    "work": {"lease_ttl": 2, "sweep_interval": 0.5, "delete_grace": 0.5},
    # Few attempts, so that some items fail and are retried by hand.
    "tasks": {"max_attempts": 2, "retry_delay": 0.1, "site_cache_ttl": 5, "fetches_per_worker": 6},
    "packages": {"retry_delay": 0.2},
}


@dataclass(frozen=True)
class Outcome:
    # For each type, by target.
    faults: dict
    work: Counter
    checked: Counter
    problems: list

    def summary(self):
        def listed(counts):
            return ", ".join(f"{name} {count}" for name, count in sorted(counts.items()))

        lines = [f"Faults: {sum(targets.total() for targets in self.faults.values())}"]
        for name, targets in sorted(self.faults.items()):
            lines.append(f"  {name}: {targets.total()} ({listed(targets)})")
        for title, counts in (("Work", self.work), ("Checked", self.checked)):
            lines += [f"{title}:", *(f"  {name}: {n}" for name, n in sorted(counts.items()))]
        lines.append(f"Problems: {len(self.problems) or 'none'}")
        for problem, times in Counter(self.problems).items():
            lines.append(f"  {problem}" + (f" ({times} times)" if times > 1 else ""))
        return "\n".join(lines)


async def run(launcher, folder, *, seed, count, say):
    async with AsyncExitStack() as exits:
        directory = exits.enter_context(claim(folder))
        supervisor = await exits.enter_async_context(supervising(directory.path))
        stores = await start_stores(directory, supervisor, STORES)
        upstream = await exits.enter_async_context(running_upstream(seed))
        cluster = await exits.enter_async_context(
            running_cluster(launcher, stores, upstream, folder, REPLICAS, **_SETTINGS)
        )
        checker = Checker(cluster, upstream, folder)
        workload = Workload(checker, seed)
        faults = Faults(cluster, stores, supervisor, checker, say)
        exits.push_async_callback(workload.abandon)

        upstream.failure_rate, upstream.latency = 0.1, 0.15
        await workload.start()
        await faults.inflict(faults_from(seed), count)

        say("letting the work end")
        upstream.failure_rate = upstream.latency = 0
        await workload.stop()
        await workload.retry_failures()
        say("checking")
        problems = await checker.problems()
        asked = Counter({f"upstream {name}": n for name, n in upstream.counts.items()})
        return Outcome(faults.counts, workload.counts + asked, checker.counts, problems)
