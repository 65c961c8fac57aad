import io

import pytest

from datadownload_services.formats.csv_reader import BadCsv, CsvReader
from datadownload_services.runtime.settings import CsvSettings

NOON = "2026-06-01 12:00"


class Unseekable(io.BytesIO):
    def seekable(self):
        return False

    def seek(self, *_):
        raise io.UnsupportedOperation


def rows_of(text, needed=("at", "kw"), optional=(), one_of=(), may_grow=True, **settings):
    reader = CsvReader(Unseekable(text.encode()), CsvSettings(**settings), "k", may_grow=may_grow)
    reader.read_header(needed, optional, one_of)
    return list(reader)


def cells_of(*arguments, **options):
    return [row.cells for row in rows_of(*arguments, **options)]


@pytest.mark.parametrize(
    "text",
    [
        f"at;kw\n{NOON};1,5",
        f"at\tkw\n{NOON}\t1,5",
        f'"at";"kw";"a, b, c"\n"{NOON}";"1,5";""',
        f"sep=;\r\nat;kw\r\n{NOON};1,5",
        f'\ufeff"sep=|"\nat|kw\n{NOON}|1,5',
        f'"Plant" 7, roof, east\n\nat;kw\n{NOON};1,5',
        f';kw\n{NOON};="1,5"',
        f'="at";="kw"\n"=""{NOON}""";1,5',
        f";at;kw\n0;{NOON};1,5",
        f"at;Power\n;kW\n{NOON};1,5",
        f";Roof;Yard\n;kW;V\nat;;\n{NOON};1,5;230",
        f"at;Power\nCode;kw\n{NOON};1,5\n\ufeffat;Power\nCode;kw\n",
    ],
)
def test_the_header_is_found_by_its_names(text):
    assert cells_of(text) == [{"at": NOON, "kw": "1,5"}]


def test_a_separator_that_is_set_is_the_only_one_tried():
    with pytest.raises(BadCsv, match=r"no column 'at', but 'at;kw'; check k\.separator"):
        rows_of("at;kw\n", separator=",")


def test_a_missing_column_is_named_beside_those_that_are_there():
    with pytest.raises(BadCsv, match="no column 'kw', but 'at', 'power'; check the names"):
        rows_of("Export\nat;power\n")


def test_rows_far_below_the_header_keep_their_lines():
    rows = rows_of("Title\n\nat;kw\n" + "".join(f"{NOON};{n}\n" for n in range(4, 2000)))

    assert [(row.line, row.cells["kw"]) for row in rows] == [(n, str(n)) for n in range(4, 2000)]


def test_only_a_file_with_nothing_in_it_is_empty():
    assert rows_of("") == rows_of("\ufeff;;\n" * 2000) == []
    with pytest.raises(BadCsv, match="no header in its first 500 lines"):
        rows_of("\n" * 2000 + "at,kw\n")


STACKED = f"at,Roof,Roof,Yard\nCode,1001,1002,1003\n,kW,V,kW\n{NOON},1,2,3\n"


def test_any_cell_of_a_stacked_header_names_its_column():
    assert cells_of(STACKED, ["at"], one_of=["1001", "V", "Yard"]) == [
        {"at": NOON, "1001": "1", "V": "2", "Yard": "3"}
    ]


def test_an_ambiguous_name_gets_a_message_with_a_name_that_works():
    with pytest.raises(BadCsv, match=r"line 3: .*'kw' twice, in columns 2 and 4.*'Roof 1001 kW'"):
        rows_of(STACKED)

    assert cells_of(STACKED, ["at", "Roof 1001 kW"]) == [{"at": NOON, "Roof 1001 kW": "1"}]


def test_a_row_of_units_that_is_not_named_is_left_to_the_caller():
    assert cells_of(f"at,kw,x\nTS,kW,kW\n{NOON},1,2")[0] == {"at": "TS", "kw": "kW"}


@pytest.mark.parametrize(
    "text",
    [
        f"at,kw,state\n{NOON},1,fault\n",
        f"Fault,none,\nat,kw,state\n{NOON},1,ok\n",
        f"Last,known,fault\n\nat,kw,state\n{NOON},1,ok\n",
        f"Source,Latitude,Fault\nSurvey,45.5,0\nat,kw,state\n{NOON},1,ok\n",
    ],
)
def test_a_name_in_a_title_or_in_the_data_is_no_header(text):
    assert cells_of(text, optional=["fault"]) == [{"at": NOON, "kw": "1"}]


def test_a_blank_header_over_row_numbers_does_not_hide_a_misnamed_column():
    assert cells_of(",kw\n0,5\n") == [{"at": "0", "kw": "5"}]
    with pytest.raises(BadCsv, match="no column 'at'"):
        rows_of(f",time,kw\n0,{NOON},5\n")


def test_one_value_column_is_enough():
    assert cells_of(f"at,v\n{NOON},1", ["at"], one_of=["kw", "v"]) == [{"at": NOON, "v": "1"}]
    with pytest.raises(BadCsv, match="no column 'kw' or 'v', but 'at', 'x'"):
        rows_of("at,x\n", ["at"], one_of=["kw", "v"])


def test_a_summary_gives_way_to_the_table_that_has_more_names():
    text = f"at,kw\n2026-06-01,9\n\nat,kw,v\n{NOON},1,2\n"

    assert cells_of(text, ["at"], one_of=["kw", "v"]) == [{"at": NOON, "kw": "1", "v": "2"}]


def test_a_header_that_grows_further_down_loses_no_rows_unnoticed():
    with pytest.raises(BadCsv, match="line 3: it has 3 cells"):
        rows_of(f"at,kw\n{NOON},9\nat,kw,v\n{NOON},1,2\n", ["at"], one_of=["kw", "v"])


def test_short_rows_are_marked_and_blank_header_cells_do_not_count():
    rows = rows_of(f"at,kw,v,,\n{NOON},1,2\n{NOON},1\n{NOON},,")

    assert [(row.is_short, row.is_cut_off) for row in rows] == [
        (False, False),
        (True, False),
        (False, False),
    ]


@pytest.mark.parametrize(
    ("line", "unfinished"),
    [(f"{NOON},1", {"kw"}), ("2026-06-0", {"at", "kw"}), (f'"{NOON}",1,"bat', set())],
)
def test_a_half_written_last_line_says_which_cells_are_unfinished(line, unfinished):
    [row] = rows_of(f"at,kw,note\n{line}")

    assert (row.line, row.is_short, row.is_cut_off, row.unfinished) == (2, True, True, unfinished)


def test_an_open_quote_is_an_error_in_a_file_that_does_not_grow():
    with pytest.raises(BadCsv, match="line 2: unexpected end of data"):
        rows_of(f'at,kw\n{NOON},"1', may_grow=False)
