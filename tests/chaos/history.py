"""What users were given and when, judged against what the upstream served."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from tests.chaos import fingerprints
from tests.chaos.upstream import Edition


@dataclass(frozen=True)
class Delivery:
    how: str
    edition: Edition
    # The file was read at some time between these two.
    began: float
    ended: float
    # What the product said of it.
    final: bool
    fetch_began: float


class History:
    def __init__(self, upstream):
        # Sites whose days always get a new edition, such as one whose documents are deleted.
        self.unpruned_sites = set()
        self._upstream = upstream
        # By unit and revision, as is the next.
        self._deliveries = defaultdict(list)
        # Pairs (t, s): from t on, its body is one served at s or later.
        self._commits = defaultdict(list)
        self._deletions = Counter()
        self._refreshed = set()
        self._unknown = []

    @property
    def file_count(self):
        return sum(map(len, self._deliveries.values())) + len(self._unknown)

    @property
    def frozen_count(self):
        return sum(any(d.final for d in found) for found in self._deliveries.values())

    def delivered(self, how, unit, name, data, revision, **facts):
        """Gives the edition, or None if the upstream never served this."""
        fingerprint = fingerprints.of_delivered(unit.kind, name, data)
        edition = self._upstream.editions[unit].get(fingerprint)
        if edition is None:
            self._unknown.append(f"wrong file: {unit} in {how} is nothing that the upstream served")
        else:
            self._deliveries[unit, revision].append(Delivery(f"{name} in {how}", edition, **facts))
            self.committed(unit, revision, by=facts["ended"], served_since=edition.served_at)
            if facts["final"] and unit.site not in self.unpruned_sites:
                self._upstream.stored.add(unit.document)
        return edition

    def refreshing(self, units):
        self._refreshed.update(units)

    def committed(self, unit, revision, *, by, served_since):
        self._commits[unit, revision].append((by, served_since))

    def deleting(self, unit):
        self._deletions[unit] += 1

    def was_deleted(self, unit):
        return self._deletions[unit.document] > 0

    def problems(self):
        yield from self._unknown
        for (unit, revision), deliveries in self._deliveries.items():
            if revision > 1 and unit.document not in self._refreshed:
                yield f"frozen body changed: {unit} has revision {revision}, and had no refresh"
            yield from self._stale(unit, self._commits[unit, revision], deliveries)
            yield from self._thawed(unit, deliveries)

    def _stale(self, unit, commits, deliveries):
        for delivery in deliveries:
            earlier = (served for by, served in commits if by < delivery.began)
            if delivery.edition.served_at < max([delivery.fetch_began, *earlier]):
                yield (
                    f"stale file: {unit} was edition {delivery.edition.number} as {delivery.how}, "
                    "after a later fetch had committed"
                )

    def _thawed(self, unit, deliveries):
        final = [delivery for delivery in deliveries if delivery.final]
        numbers = sorted({delivery.edition.number for delivery in final})
        if len(numbers) > 1 + self._deletions[unit.document]:
            yield f"frozen body changed: {unit} was final as the editions {numbers}"
        if final and not self.was_deleted(unit):
            frozen_by = min(delivery.ended for delivery in final)
            if any(d.began > frozen_by and not d.final for d in deliveries):
                yield f"frozen body changed: {unit} was final, and later was not"
