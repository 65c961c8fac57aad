"""Chooses faults from a seed, and inflicts them."""

import asyncio
import itertools
import random
import signal
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass

import psutil
from redis.exceptions import RedisError

from datadownload_services.runtime.settings import StartupError
from tests.chaos.cluster import PATIENCE, ROLES
from tests.chaos.steps import STEPS
from tests.support.waiting import eventually

_TARGETS = {
    "kill": ROLES,
    "pause": ROLES,
    "kill at a step": tuple(STEPS),
    "pause at a step": tuple(STEPS),
    "restart a store": ("postgres", "mongodb", "redis", "minio"),
    "empty Redis": ("redis",),
}
TYPES = tuple(_TARGETS)
_ROUND = (*TYPES, "kill", "pause", "kill at a step", "pause at a step")
_AT_ONCE = 2
# A step that no work reaches in this time is passed over, and is not counted.
_STEP_WAIT = 8


@dataclass(frozen=True)
class Fault:
    type: str
    target: str
    # From 0 to 1: which replica, how hard, and for how long.
    luck: float

    @property
    def subject(self):
        """The role or store that it hits."""
        return STEPS[self.target].role if self.target in STEPS else self.target


def faults_from(seed):
    """Every type comes in each ten, and every target of a type before any comes again."""
    dice = random.Random(seed)

    def dealt(cards):
        while True:
            yield from dice.sample(cards, len(cards))

    targets = {name: dealt(cards) for name, cards in _TARGETS.items()}
    for name in itertools.chain(dice.sample(TYPES, len(TYPES)), dealt(_ROUND)):
        yield Fault(name, next(targets[name]), dice.random())


class Faults:
    def __init__(self, cluster, stores, supervisor, checker, say):
        # For each type, by target.
        self.counts = defaultdict(Counter)
        self._cluster = cluster
        self._stores = dict(stores.children)
        self._supervisor = supervisor
        self._checker = checker
        self._say = say
        self._lease = cluster.stack.settings.work.lease_ttl
        self._turns = defaultdict(asyncio.Lock)

    async def inflict(self, faults, count):
        """Everything is running again when this returns."""
        numbers = iter(range(1, count + 1))

        async def one_after_another():
            for number in numbers:
                while not await self._inflict(fault := next(faults)):
                    self._say(f"no work reached {fault.target}")
                self.counts[fault.type][fault.target] += 1
                self._say(f"{number}/{count} {fault.type}: {fault.target}")
                # Work must get far enough between faults for the next to have something to hit.
                await asyncio.sleep(self._lease * 2 * fault.luck)

        async with asyncio.TaskGroup() as group:
            for _ in range(_AT_ONCE):
                group.create_task(one_after_another())
        await self._revive(self._cluster.members.values())

    async def _inflict(self, fault):
        async with self._turns[fault.subject]:
            members = self._cluster.with_role(fault.subject)
            await self._revive(members)
            # One replica, or one time in three all of them.
            chosen = members[int(fault.luck * 1000) % 3 :][:1] or members
            match fault.type:
                case "kill":
                    await self._kill(chosen, fault)
                case "pause":
                    await self._pause(chosen, fault)
                case "kill at a step":
                    return await self._at_step(fault, "kill", members)
                case "pause at a step":
                    return await self._at_step(fault, "pause", members)
                case "restart a store":
                    await self._restart(fault)
                case "empty Redis":
                    await eventually(self._empty_redis)
            return True

    async def _kill(self, members, fault):
        for member in members:
            await member.kill()
        await asyncio.sleep(fault.luck * self._lease / 2)
        await asyncio.gather(*(member.start() for member in members))

    async def _pause(self, members, fault):
        for member in members:
            member.signal(signal.SIGSTOP)
        await asyncio.sleep(self._lease * (1.25 + fault.luck))
        for member in members:
            member.signal(signal.SIGCONT)

    async def _at_step(self, fault, action, members):
        with self._cluster.trap(fault.target, action) as trap:
            deadline = time.monotonic() + _STEP_WAIT
            await eventually(lambda: trap.is_sprung() or time.monotonic() > deadline)
            trap.withdraw()
            if not trap.is_sprung():
                return False
        hit = await eventually(lambda: [m for m in members if m.is_dead() or m.is_paused()])
        await (self._kill if action == "kill" else self._pause)(hit, fault)
        return True

    async def _restart(self, fault):
        """By a crash, or one time in three by an orderly stop."""
        child = self._stores[fault.target]
        if fault.luck < 1 / 3:
            await child.stop()
        else:
            # PostgreSQL's own children leave its process group.
            helpers = psutil.Process(child.pid).children(recursive=True)
            child.kill()
            for helper in helpers:
                with suppress(psutil.NoSuchProcess):
                    helper.kill()

        async def start():
            with suppress(StartupError):
                return await self._supervisor.start(child.program, restart=False)

        self._stores |= await eventually(start, PATIENCE)

    async def _empty_redis(self):
        with suppress(RedisError):
            return await self._cluster.stack.redis.flushall()

    async def _revive(self, members):
        for member in members:
            if member.is_dead():
                self._checker.note(f"unprompted exit: {member.name}")
                await member.start()
