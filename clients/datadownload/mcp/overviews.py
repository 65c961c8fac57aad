"""Availability and the outcome of a request, as a model sees them."""

import json
from collections.abc import Sequence

from datadownload import v1
from datadownload.mcp import units
from datadownload.mcp.replies import (
    OVERVIEW_BYTES,
    Json,
    fitted,
    moment,
    most_that_fit,
    notes,
    present,
    short_name,
    shortened,
)

_STATES = ("missing", "fetching", "partial", "available", "last_fetch_failed")
# Of each list of date ranges. A page holds as many series as it can with the fewest.
_FEWEST_RANGES, _MOST_RANGES = 12, 300
_FUTURE = "Days that have not begun at a site are left out."
_PROBLEM_BYTES = 4000
_MAX_REASON = 160


def availability(found: v1.Availability) -> Json:
    overview, entries = found.overview, found.units or found.series
    head, said = _head(overview), _meaning(overview, by_unit=bool(found.units))
    if overview.counts.missing:
        said.append("request_data fetches what is missing.")
    if overview.counts.fetching:
        said.append("To wait for what is fetching, call again with wait_seconds.")
    described = [units.described(u) | present(notes=units.meaning(u)) for u in found.units]

    def reply_with(count: int, ranges: int = _FEWEST_RANGES) -> Json:
        token = entries[count].page_token if count < len(entries) else found.next_page_token
        summary = _summary(found.series[:count], ranges)
        cuts = notes(
            "Cut: the list goes on at next_page_token. The counts cover everything."
            if token
            else "",
            "Cut: `ranges_left_out` counts later date ranges that are not shown. To see them, ask "
            "for fewer sites, later dates or one state."
            if any("ranges_left_out" in group for group in summary)
            else "",
        )
        shown = {"summary": summary} if found.series else {"units": described[:count]}
        return head | present(notes=said + cuts) | shown | present(next_page_token=token)

    count = most_that_fit(len(entries), reply_with, OVERVIEW_BYTES)
    # Whatever room the series leave goes to more of their ranges.
    return fitted(_MOST_RANGES, lambda n: reply_with(count, n), OVERVIEW_BYTES)


def request(made: v1.RequestDataResponse) -> Json:
    overview, counts = made.overview, made.overview.counts
    stored = sum(getattr(counts, state) for state in _STATES)
    stored -= made.requested_count + made.covered_count
    said = notes(
        units.SIMULATED if overview.simulated else "",
        "" if made.task_id else "No task was created.",
        "Earlier requests are fetching some of it already." if made.covered_count else "",
        "Fetching goes on in the background. Call check_availability with the same arguments and "
        "wait_seconds, then read."
        if made.requested_count or made.covered_count
        else "",
        "What is already available can be read now." if stored else "",
        f"{counts.not_final:,} available units are not final, the oldest fetched "
        f"{moment(overview.not_final_fetch_time)}. refresh=true fetches those again."
        if stored > counts.available - counts.not_final
        else "",
        _FUTURE if overview.future_days else "",
    )
    return present(
        task_id=made.task_id,
        requested=made.requested_count,
        already_requested=made.covered_count,
        already_available=stored,
        earlier_task_ids=made.covering_task_ids[:],
        **_problems(overview.site_problems),
        notes=said,
    )


def _head(overview: v1.ScopeOverview) -> Json:
    counts = {state: count for state in _STATES if (count := getattr(overview.counts, state))}
    return {"counts": counts} | present(
        last_failure=units.failure(overview.last_failure), **_problems(overview.site_problems)
    )


def _meaning(overview: v1.ScopeOverview, *, by_unit: bool) -> list[str]:
    """In the view by unit, each has its own notes."""
    counts = overview.counts
    said = notes(
        units.SIMULATED if overview.simulated else "", _FUTURE if overview.future_days else ""
    )
    if by_unit:
        return said
    return notes(
        said,
        f"{counts.not_final:,} available units are not final, the oldest fetched "
        f"{moment(overview.not_final_fetch_time)}. To fetch them again, call request_data with "
        "refresh=true. view=units gives each one's last fetch."
        if counts.not_final
        else "",
        f"{counts.doubtful:,} units have doubts, such as too few rows. view=units says which."
        if counts.doubtful
        else "",
        f"request_data fetches {counts.due:,} available units again, since they may have changed."
        if counts.due
        else "",
        f"The refresh of {counts.older_version:,} units failed. Their older versions remain and "
        "can be read."
        if counts.older_version
        else "",
        "request_data tries failed units again." if counts.last_fetch_failed else "",
        "The stored files of a partial day can be read. list_files names the missing ones, and "
        "request_data fetches them."
        if counts.partial
        else "",
    )


def _problems(problems: Sequence[v1.InvalidSite]) -> Json:
    def with_first(count: int) -> Json:
        grouped: dict[tuple[str, str], list[str]] = {}
        for problem in problems[:count]:
            # Reasons that differ only in naming their site are said once.
            general = problem.reason.removesuffix(f" {problem.site}")
            reason = general if general == problem.reason else f"{general} by this serial"
            grouped.setdefault((problem.outcome, reason), []).append(problem.site)
        shown = [
            {"sites": sites, "problem": outcome, "reason": shortened(reason, _MAX_REASON)}
            for (outcome, reason), sites in grouped.items()
        ]
        return present(site_problems=shown, site_problems_left_out=len(problems) - count or None)

    return fitted(len(problems), with_first, _PROBLEM_BYTES)


def _summary(series: Sequence[v1.SeriesAvailability], most: int) -> list[Json]:
    """Sites whose days are all alike share an entry."""
    groups: dict[str, Json] = {}
    for each in series:
        lists = {short_name(v1.AvailabilityState, days.state): days.ranges for days in each.states}
        lists |= {"not_final": each.not_final, "empty": each.empty, "doubtful": each.doubtful}
        entry = units.identity(each.unit) | present(
            **{name: list(map(date_range, ranges[:most])) for name, ranges in lists.items()},
            ranges_left_out={n: len(r) - most for n, r in lists.items() if len(r) > most},
        )
        group = groups.setdefault(json.dumps(entry), {"sites": []} | entry)
        group["sites"].append(each.unit.site)
    return list(groups.values())


def date_range(days: v1.DateRange) -> str:
    if days.start_date in ("", days.end_date):
        return days.end_date or "undated"
    return f"{days.start_date}..{days.end_date}"
