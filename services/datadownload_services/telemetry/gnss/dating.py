"""The time of each sentence of a payload. Only RMC has a date, and GSV and GSA have no time."""

from bisect import bisect
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from datadownload_services.telemetry.gnss.sentences import Sentence

_DAY = timedelta(days=1)
HALF_DAY = _DAY / 2
# GPS counts weeks in ten bits, so a receiver has to guess which era it is in.
_ERA = timedelta(weeks=1024)
# How long a terminal may have held a message back. An older date is taken as it stands.
_LONGEST_DELAY = timedelta(days=30)


def in_present_era(sentence: Sentence, arrival: datetime) -> Sentence:
    """Moves a date that is whole eras from the arrival, and notes what the receiver said."""
    if sentence.day is None or sentence.time_of_day is None:
        return sentence
    eras, rest = divmod(arrival + HALF_DAY - (sentence.day + sentence.time_of_day), _ERA)
    if not eras or rest > HALF_DAY + _LONGEST_DELAY:
        return sentence
    body = sentence.body | {"receiver_date": sentence.day.date().isoformat()}
    return sentence._replace(day=sentence.day + eras * _ERA, body=body)


def times_of(sentences: Sequence[Sentence], arrival: datetime) -> list[datetime]:
    """One without a time has that of the last before it, else the first after it, else arrival."""
    dated = {
        place: sentence.day + sentence.time_of_day
        for place, sentence in enumerate(sentences)
        if sentence.day is not None and sentence.time_of_day is not None
    }
    places, arrival = list(dated), arrival.astimezone(UTC)
    own: list[datetime | None] = []
    for place, sentence in enumerate(sentences):
        if (time_of_day := sentence.time_of_day) is None or place in dated:
            own.append(dated.get(place))
            continue
        # Receivers differ in whether RMC opens or closes an epoch, and a payload may span a gap.
        after = bisect(places, place)
        around = sorted(places[max(after - 1, 0) : after + 1], key=lambda rmc: abs(rmc - place))
        anchors = [dated[rmc] for rmc in around] or [arrival]
        steps = [(anchor, _step(anchor, time_of_day)) for anchor in anchors]
        anchor, step = min(steps, key=lambda pair: abs(pair[1]))
        own.append(anchor + step)
    current = next(filter(None, own), arrival)
    return [current := time or current for time in own]


def _step(anchor: datetime, time_of_day: timedelta) -> timedelta:
    """From `anchor` to the nearest moment with that time of day."""
    midnight = anchor.replace(hour=0, minute=0, second=0, microsecond=0)
    return (midnight + time_of_day - anchor + HALF_DAY) % _DAY - HALF_DAY
