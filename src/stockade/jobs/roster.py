"""The pools of workers that a server knows, and which of them gets a run."""

import asyncio
import weakref
from collections import Counter

from redis.asyncio import Redis

from stockade.jobs import pools
from stockade.jobs.forecast import Expected
from stockade.model.errors import Busy, InvalidRequest
from stockade.model.language import LanguageInfo


class Pool:
    def __init__(self, queue: pools.PoolQueue, ability: pools.Ability) -> None:
        self.queue = queue
        self.ability = ability
        self.languages = {info.name for info in ability.languages if info.available}
        self.slots = 0
        self.seen_at = 0.0
        self.sent: Counter[str] = Counter()  # runs under way, by tenant


class Roster:
    """A tenant has no more runs in a pool's queue than the pool has slots, so another's run is never far back."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._pools: dict[str, Pool] = {}
        self._lines: weakref.WeakValueDictionary[tuple[str, str], asyncio.Lock] = weakref.WeakValueDictionary()
        self._changed = asyncio.Event()

    @property
    def slots(self) -> int:
        return sum(pool.slots for pool in self._pools.values())

    def room(self, language: str) -> int:
        return sum(pool.slots for pool in self._pools.values() if language in pool.languages)

    def languages(self) -> list[LanguageInfo]:
        known = [info for pool in self._pools.values() if pool.slots for info in pool.ability.languages]
        best = {info.name: info for info in sorted(known, key=lambda info: info.available)}
        return [best[name] for name in sorted(best)]

    async def choose(self, tenant: str, expected: Expected, wait_s: float | None) -> Pool:
        """The least busy pool that can make the run, once the tenant has a place in it."""
        language = expected.language
        try:
            async with (
                asyncio.timeout(wait_s),
                self._lines.setdefault((tenant, language), asyncio.Lock()),
            ):
                while not (free := [pool for pool in self._able(expected) if pool.sent[tenant] < pool.slots]):
                    await self._changed.wait()
        except TimeoutError:
            if self.slots and not self.room(language):
                raise InvalidRequest(f"no worker has the toolchain for {language}") from None
            raise Busy("no worker had room in time" if self.slots else "no worker can be reached") from None
        return min(free, key=lambda pool: pool.sent.total() / pool.slots)

    def give_back(self, pool: Pool, tenant: str) -> None:
        pool.sent -= Counter([tenant])
        self._announce()

    def count_slots(self, adverts: list[pools.Advert], now: float) -> None:
        for pool in self._pools.values():
            pool.slots = 0
        for advert in adverts:
            name = advert.ability.pool
            if name not in self._pools:
                self._pools[name] = Pool(pools.PoolQueue(self._redis, name), advert.ability)
            self._pools[name].slots += advert.slots
            self._pools[name].seen_at = now
        self._announce()

    def _able(self, expected: Expected) -> list[Pool]:
        """If none is large enough, any is asked, and refuses the run or makes it alone as a single host would."""
        able = [pool for pool in self._pools.values() if pool.slots and expected.language in pool.languages]
        cores, memory = expected.limits.cpu_cores, expected.limits.memory_bytes
        return [
            pool for pool in able if pool.ability.cpu_cores >= cores and pool.ability.memory_bytes >= memory
        ] or able

    def _announce(self) -> None:
        self._changed.set()
        self._changed.clear()
