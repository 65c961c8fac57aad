"""Places in a list that is ordered by time, as page tokens hold them."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from datadownload_services.runtime.rpc.paging import bad_token

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
# Each number is short enough for its column.
_TEXT = re.compile(r"(\d{1,17}) (\d{1,18}) (\d{1,9}) ([^\0]*)")


class Cursor(NamedTuple):
    device_id: str
    time: datetime
    message_id: int
    position: int = 0

    @classmethod
    def read(cls, text: str) -> Self:
        if not (found := _TEXT.fullmatch(text)):
            raise bad_token()
        return cls(found[4], _EPOCH + int(found[1]) * _MICROSECOND, int(found[2]), int(found[3]))

    def __str__(self) -> str:
        microseconds = (self.time - _EPOCH) // _MICROSECOND
        return f"{microseconds} {self.message_id} {self.position} {self.device_id}"
