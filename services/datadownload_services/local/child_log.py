"""A child's log file, bounded in size."""

import os
import re
from pathlib import Path
from typing import BinaryIO

MAX_BYTES = 10 * 1024**2
_TAIL_BYTES = 64 * 1024
# How our own commands and each store say why they gave up. PostgreSQL also calls it FATAL when
# it turns a client away because it is still starting.
_FAILURE = re.compile(r'^Error: |FATAL(?!:  the database system)|"s":"[EF]"|: error: |# Failed ')
_ABOUT_A_SETTING = re.compile(r'"setting": | setting=')
_EVENT = re.compile(r'event(?:": |=)"([^"]*)"')


class ChildLog:
    """The child writes the file itself: a pipe would stall it whenever its supervisor stalls."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._run_start = 0

    def open_for_run(self) -> BinaryIO:
        file = self.path.open("ab")
        self._run_start = file.tell()
        return file

    def rotate_if_full(self) -> None:
        if self.path.stat().st_size <= MAX_BYTES:
            return
        # The child keeps its descriptor, so the file is emptied rather than renamed.
        kept = self._tail(MAX_BYTES, not_before=0)
        os.truncate(self.path, 0)
        self._run_start = 0
        self.path.with_suffix(".log.1").write_bytes(kept)

    def recent_lines(self) -> list[str]:
        """The end of what the current run wrote."""
        text = self._tail(_TAIL_BYTES, not_before=self._run_start).decode(errors="replace")
        return [line.strip() for line in text.splitlines() if line.strip()]

    def failure(self) -> str:
        """The line that best says why the current run ended, if it wrote any."""
        lines = self.recent_lines()
        cause = next(filter(_FAILURE.search, lines), lines[-1] if lines else "")
        return cause.removeprefix("Error: ")

    def warnings_about_settings(self) -> list[str]:
        """Of our own processes, in either format."""
        lines = filter(_ABOUT_A_SETTING.search, self.recent_lines())
        return [event[1] for event in map(_EVENT.search, lines) if event]

    def _tail(self, size: int, not_before: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(max(not_before, file.seek(0, os.SEEK_END) - size))
            return file.read(size)
