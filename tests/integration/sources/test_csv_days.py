"""Which rows of CSV files make a day, once the rules have judged them."""

import pytest

from datadownload_services.sources.errors import Invalid
from datadownload_services.trust.refusal import Refusal

HEADER = "at,kw,note\n"
DAY, NEXT_DAY = "2025-03-10", "2025-03-11"


@pytest.fixture
def share(configure, tmp_path):
    def share(files, more="", path="*.csv", samples="true"):
        (tmp_path / "in").mkdir()
        for name, text in files.items():
            (tmp_path / "in" / name).write_text(text)
        return configure(
            f'[kinds.k]\ncolumns = {{ at = "time", kw = "number", note = "text" }}\n'
            f'samples = {samples}\n[sources.s]\ntype = "files"\nfolder = "in"\n'
            f'[sources.s.kinds.k]\npath = "{path}"\n{more}'
        )

    return share


def hourly(first, last):
    """Hours from the start of DAY, each with its number as the value."""
    return "".join(f"2025-03-{10 + n // 24} {n % 24:02}:00,{n},\n" for n in range(first, last + 1))


async def values(source, date=DAY, **options):
    rows, _ = await source.day("k", date=date, **options)
    return [row[1] for row in rows]


@pytest.mark.parametrize(
    ("first", "last", "more", "day_one"),
    [
        (0, 47, "", range(24)),
        (0, 48, "", range(24)),
        (1, 48, "", range(1, 25)),
        (1, 48, 'stamps = "start"', range(1, 24)),
        (0, 48, 'stamps = "end"', range(1, 25)),
    ],
)
async def test_each_midnight_of_a_long_file_goes_to_one_day(share, first, last, more, day_one):
    source = await share({"all.csv": HEADER + hourly(first, last)}, more)

    one, two = await values(source), await values(source, NEXT_DAY)

    assert (one, two) == (list(day_one), list(range(day_one.stop, day_one.stop + 24)))


async def test_overlapping_exports_give_each_row_once_and_both_passes_of_an_hour(share):
    lines = [f"2025-10-26 {hour:02}:30,{n},\n" for n, hour in enumerate([0, 1, 2, 2, 3, 4])]
    exports = {"a.csv": HEADER + "".join(lines[:5]), "b.csv": HEADER + "".join(lines[1:])}

    rows, facts = await (await share(exports)).day("k", date="2025-10-26", zone="Europe/Rome")

    assert ([row[1] for row in rows], facts.count) == (list(range(6)), 6)


async def test_exports_that_disagree_are_refused_until_a_key_decides(share):
    exports = {"a.csv": HEADER + hourly(0, 23), "b.csv": f"{HEADER}{DAY} 05:00,55,\n"}

    with pytest.raises(Refusal, match=r"two rows at 2025-03-10 05:00:00 .*k\.key"):
        await values(await share(exports))


async def test_with_a_key_the_later_export_wins(share):
    exports = {"a.csv": HEADER + hourly(4, 6), "b.csv": f"{HEADER}{DAY} 05:00,55,\n"}

    assert await values(await share(exports, 'key = ["at"]')) == [4, 6, 55]


async def test_a_short_row_refuses_only_its_own_day(share):
    source = await share({"all.csv": HEADER + hourly(0, 47).replace(",30,\n", ",30\n")})

    assert await values(source) == list(range(24))
    with pytest.raises(Invalid, match=r'line 32: it has fewer cells.*short_rows = "pad"'):
        await values(source, NEXT_DAY)


async def test_a_row_of_a_clock_that_was_reset_stays_with_its_neighbours(share):
    text = hourly(0, 47).replace(f"{DAY} 05:00", "1970-01-01 00:02")
    source = await share({"all.csv": HEADER + text})

    rows, facts = await source.day("k")

    assert (len(rows), facts.untimed_rows) == (24, 1)
    assert await values(source, NEXT_DAY) == list(range(24, 48))


async def test_overlapping_exports_give_a_row_without_a_time_once(share):
    text = HEADER + hourly(0, 23).replace(f"{DAY} 05:00", "1970-01-01 00:02")

    assert await values(await share({"a.csv": text, "b.csv": text})) == list(range(24))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("bad", [28, 29, 30, 31])
async def test_a_daily_total_without_a_time_refuses_only_its_own_day(share, bad, order):
    lines = [f"{'bad' if n == bad else f'2025-03-{n}'},{n},\n" for n in range(28, 32)]
    source = await share({"all.csv": HEADER + "".join(lines[::order])})

    for n in {28, 29, 30, 31} - {bad}:
        assert await values(source, f"2025-03-{n}", zone="Europe/Rome") == [n]
    with pytest.raises(Refusal, match="no time parses, such as 'bad'"):
        await values(source, f"2025-03-{bad}", zone="Europe/Rome")


async def test_one_row_without_a_time_does_not_refuse_a_day_of_few_rows(share):
    source = await share({"all.csv": f"{HEADER}{DAY},1,\nbad,0,\n{NEXT_DAY},2,\n"})

    assert (await values(source), await values(source, NEXT_DAY)) == ([1, 0], [2])


@pytest.mark.parametrize(
    "total",
    [
        "Daily total,276,",
        "March 2025 total,276,",
        "Tagessumme,276,",
        "日合计,276,",
        ",276,Day total",
    ],
)
async def test_a_total_may_say_what_it_is_of(share, total):
    source = await share({"all.csv": f"{HEADER}{hourly(0, 23)}{total}\n"})

    assert await values(source) == list(range(24))


async def test_a_column_that_the_file_lacks_is_named_and_the_day_is_kept(share):
    rows, facts = await (await share({"all.csv": f"at,kw\n{DAY} 01:00,1\n"})).day("k")

    assert (rows, facts.absent_columns) == ([(f"{DAY} 01:00", 1, None)], ["note"])


@pytest.mark.parametrize("samples", ["true", "false"])
async def test_day_and_month_the_wrong_way_round_are_refused(share, samples):
    files = {f"{DAY}.csv": f"{HEADER}10.03.2025 12:00,1,\n"}
    source = await share(files, 'time_format = "%m.%d.%Y %H:%M"', "{date}.csv", samples)

    with pytest.raises(Refusal, match=r"2025-10-03.*k\.time_format"):
        await source.day("k")


@pytest.mark.parametrize("saved", ["123", "123.0", "1.23E+02"])
async def test_a_serial_that_a_spreadsheet_changed_is_not_taken_for_no_data(share, saved):
    source = await share({"all.csv": f"{HEADER}{DAY} 01:00,1,{saved}\n"}, 'site_column = "note"')

    with pytest.raises(Invalid, match="no row has '0123'"):
        await source.day("k", site="0123")
