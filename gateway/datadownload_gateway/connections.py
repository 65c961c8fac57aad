"""uvicorn's HTTP connection, with the limits on size and time that it lacks."""

import asyncio
from functools import partial
from http import HTTPStatus
from typing import Any, NoReturn

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from datadownload.errors import ApiError, InvalidArgument, ResourceExhausted
from datadownload.transport import MAX_MESSAGE_BYTES
from datadownload_gateway import limits
from datadownload_gateway.refusals import HeadTooLarge, TooSlow, error_json

# Many clients read no reply until they have sent everything, so a refused request is read on.
_MOST_DISCARDED = 2 * MAX_MESSAGE_BYTES
_LINGER_SECONDS = 2.0
_STALL_CHECK_SECONDS = 1.0


class Crowd:
    """The connections of one server that depend on their clients to go on."""

    def __init__(self) -> None:
        # For a request or the rest of one, the longest wait first.
        self.waiting: dict[Connection, None] = {}
        self.stalled: set[Connection] = set()

    def protocol(self) -> Any:
        return partial(Connection, self)


class Connection(HttpToolsProtocol):
    def __init__(self, crowd: Crowd, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._crowd = crowd
        # Since the last head or piece of a body, so trailers count too.
        self._head_bytes = 0
        self._request_bytes = 0
        self._refused = False
        self._unanswered: list[RequestResponseCycle] = []
        self._fault: ApiError = InvalidArgument("the request is not valid HTTP")
        self._read_timer: asyncio.TimerHandle | None = None
        self._write_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_client(limits.IDLE_SECONDS)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        # uvicorn tells only the last of several pipelined requests.
        for cycle in self._unanswered:
            cycle.disconnected = True
            cycle.message_event.set()
        self._crowd.waiting.pop(self, None)
        # After a reset uvicorn leaves this timer running, which would keep all the buffers.
        self._unset_keepalive_if_required()
        self._stop_read_timer()
        self._stop_write_timer()

    def data_received(self, data: bytes) -> None:
        self._request_bytes += len(data)
        if self._request_bytes > _MOST_DISCARDED:
            self.transport.abort()
        while data and not self._refused and not self.transport.is_closing():
            if room := limits.MAX_HEAD_BYTES - self._head_bytes:
                piece, data = data[:room], data[room:]
                self._head_bytes += len(piece)
                super().data_received(piece)
            else:
                self._refuse(HeadTooLarge())

    def on_message_begin(self) -> None:
        super().on_message_begin()
        if not self._is_answering():
            late = TooSlow(f"the headers did not arrive within {limits.HEAD_SECONDS:g} s")
            self._await_client(limits.HEAD_SECONDS, late)

    def on_header(self, name: bytes, value: bytes) -> None:
        if len(self.headers) >= limits.MAX_HEADERS:
            self._stop_parsing(HeadTooLarge())
        super().on_header(name, value)

    def on_headers_complete(self) -> None:
        if len(self.pipeline) >= limits.MAX_PIPELINED:
            self._stop_parsing(ResourceExhausted("too many requests are pipelined"))
        self._head_bytes = 0
        # Whoever reads the body times it.
        self._stop_read_timer()
        super().on_headers_complete()
        self._unanswered.append(self.cycle)

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = self._request_bytes = 0
        if not self.cycle.response_complete:
            self._crowd.waiting.pop(self, None)
        super().on_message_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        del self._unanswered[0]
        if not self._is_answering() and not self.flow.write_paused:
            self._await_client(limits.IDLE_SECONDS)

    def send_400_response(self, msg: str) -> None:
        self._refuse(self._fault)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._check_progress(-1, 0)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._stop_write_timer()
        if not self._is_answering():
            self._await_client(limits.IDLE_SECONDS)

    def _check_progress(self, unsent_before: int, still_for: float) -> None:
        self._stop_write_timer()
        unsent = self.transport.get_write_buffer_size()
        still_for = still_for + _STALL_CHECK_SECONDS if unsent == unsent_before else 0
        if still_for:
            self._crowd.stalled.add(self)
        crowded = len(self._crowd.stalled) > limits.MAX_STALLED_CONNECTIONS
        if still_for >= (limits.CROWDED_STALL_SECONDS if crowded else limits.STALL_SECONDS):
            self._crowd.stalled.discard(self)
            self.transport.abort()
        else:
            self._write_timer = self.loop.call_later(
                _STALL_CHECK_SECONDS, self._check_progress, unsent, still_for
            )

    def _is_answering(self) -> bool:
        return bool(self._unanswered)

    def _await_client(self, seconds: float, late: ApiError | None = None) -> None:
        """Room is made by closing the longest wait, so silent clients cannot keep others out."""
        if self not in self.connections:
            return
        self._stop_read_timer()
        give_up = partial(self._refuse, late) if late else self.transport.abort
        self._read_timer = self.loop.call_later(seconds, give_up)
        waiting = self._crowd.waiting
        waiting.pop(self, None)
        waiting[self] = None
        if len(waiting) > limits.MAX_WAITING_CONNECTIONS:
            longest = next(iter(waiting))
            del waiting[longest]
            longest.transport.abort()

    def _stop_parsing(self, fault: ApiError) -> NoReturn:
        """uvicorn answers whatever the parser's callbacks raise with `send_400_response`."""
        self._fault = fault
        raise fault

    def _refuse(self, error: ApiError) -> None:
        self._refused = True
        # The refusal would be taken for the reply to an earlier request, or for a part of it.
        if self._is_answering() or self.transport.is_closing():
            self.transport.abort()
            return
        status, body = HTTPStatus(error.http_status), error_json(error)
        self.transport.write(
            f"HTTP/1.1 {status.value} {status.phrase}\r\ncontent-type: application/json\r\n"
            f"content-length: {len(body)}\r\nconnection: close\r\n\r\n{body}".encode()
        )
        self.transport.write_eof()
        self._await_client(_LINGER_SECONDS)

    def _stop_read_timer(self) -> None:
        if self._read_timer:
            self._read_timer.cancel()

    def _stop_write_timer(self) -> None:
        self._crowd.stalled.discard(self)
        if self._write_timer:
            self._write_timer.cancel()
