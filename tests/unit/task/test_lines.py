from hypothesis import given
from hypothesis import strategies as st

from datadownload import v1
from datadownload_services.task.agents.lines import LineScanner


@given(
    text=st.text("aAb€\n\r", max_size=80),
    chunk=st.integers(1, 40),
    search=st.sampled_from(["", "a", "AB€"]),
    start=st.integers(1, 4),
    limit=st.integers(1, 5),
    width=st.integers(3, 9),
    offset=st.integers(0, 4),
)
def test_lines_do_not_depend_on_where_chunks_end(text, chunk, search, start, limit, width, offset):
    request = v1.GetLinesRequest(
        search=search, start_line=start, limit=limit, max_line_length=width, line_offset=offset
    )
    scanner, data = LineScanner(request), text.encode()
    for position in range(0, len(data), chunk):
        scanner.feed(data[position : position + chunk])
    reply = scanner.finish()

    lines = [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n") if text]
    matches = [
        n for n, line in enumerate(lines, 1) if n >= start and search.lower() in line.lower()
    ]
    assert (reply.line_count, reply.match_count) == (len(lines), len(matches))
    assert [line.number for line in reply.lines] == matches[:limit]
    for shown in reply.lines:
        whole = lines[shown.number - 1]
        assert (shown.text, shown.length) == (whole[shown.offset :][:width], len(whole))
        assert search.lower() in shown.text.lower() if search else shown.offset == offset
