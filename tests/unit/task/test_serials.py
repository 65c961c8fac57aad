import pytest

from datadownload.errors import InvalidArgument
from datadownload_services.task.serials import read_serials

CLEAN = ["A-1", "0012", "a-1", "站点"]


@pytest.mark.parametrize(
    "text",
    [
        "A-1\n0012\na-1\n站点",
        "\ufeffA-1\r\n0012\r\na-1\r\n站点\r\n",
        "A-1\r0012\ra-1\r站点\r",
        "\n\n A-1\t\n\u00a00012\u3000\n \na-1\u200b\n站点\nA-1\n",
        "\ufeffA-1\n0012\n\ufeffa-1\n站点\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(text):
    assert read_serials([], text.encode()) == CLEAN


def test_typed_serials_split_on_spaces_commas_and_newlines_of_either_width():
    assert read_serials([" A-1,0012，a-1\u3000A-1\r\n", "、站点, "], b"") == CLEAN


def test_a_line_of_a_file_is_one_serial_and_none_is_a_comment():
    assert read_serials(["B"], b"# A, 1\nB") == ["B", "# A, 1"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_another_encoding_is_refused_with_the_remedy(encoding):
    text = "Café\n" if encoding == "cp1252" else "A-1\n"

    with pytest.raises(InvalidArgument, match="sitesFile: is not UTF-8 text; save it as UTF-8"):
        read_serials([], text.encode(encoding))
