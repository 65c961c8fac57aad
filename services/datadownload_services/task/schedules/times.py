"""Cron times, as pure rules."""

from datetime import UTC, datetime

from cronsim import CronSim, CronSimError

from datadownload.errors import InvalidArgument
from datadownload_services.kinds.days import choose_zone, tzinfo_of
from datadownload_services.runtime.lengths import check_length

_MAX_CRON = 500
_FORM = "write minute, hour, day of the month, month and day of the week, such as '30 2 * * *'"


def next_time(cron: str, zone: str, after: datetime) -> datetime | None:
    """None if there is none in 50 years.

    A time of day that a clock change repeats comes once, and one that it skips comes at the change.
    """
    times = (time.astimezone(UTC) for time in CronSim(cron, after.astimezone(tzinfo_of(zone))))
    # Within a repeated hour, the library also gives the times of its first pass.
    return next((time for time in times if time > after), None)


def first_time(cron: str, zone: str, now: datetime) -> datetime:
    """`next_time`, for what a user has typed."""
    if not choose_zone(zone, None):
        raise InvalidArgument.of(
            "zone", f"{zone[:60]!r} is not a zone such as Europe/Rome or UTC"
        ).because("BAD_ZONE")
    check_length("cron", cron, _MAX_CRON)
    # The library would take a sixth field for seconds.
    if len(fields := cron.split()) != 5:
        raise InvalidArgument.of("cron", f"needs five fields, not {len(fields)}; {_FORM}").because(
            "BAD_CRON"
        )
    try:
        # With every month allowed, only what is malformed fails.
        CronSim(" ".join([*fields[:3], "*", fields[4]]), now)
        CronSim(f"* * * {fields[3]} *", now)
    except CronSimError as error:
        raise InvalidArgument.of("cron", f"{cron!r} has a {str(error).lower()}; {_FORM}").because(
            "BAD_CRON"
        ) from None
    try:
        first = next_time(cron, zone, now)
    except CronSimError:
        first = None
    if first is None:
        raise InvalidArgument.of("cron", f"{cron!r} never comes in {zone}").because(
            "CRON_NEVER_COMES"
        )
    return first
