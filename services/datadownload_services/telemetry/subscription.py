"""One connection to the broker, run on the event loop. It acknowledges only when told to."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from datadownload_services.runtime.background import every, running
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.settings import MqttSettings, bad_setting
from datadownload_services.runtime.threads import in_thread

# Enough that the next batches arrive while one is being committed. Mosquitto's own is 20, and
# EMQX 5 grants no more than its `max_inflight`.
IN_FLIGHT = 500

_NEVER_EXPIRES = 0xFFFFFFFF
_KEEPALIVE = 30
_PATIENCE = 10.0
_GOODBYE_PATIENCE = 2.0
# Then others on the loop get their turn.
_PACKETS_AT_ONCE = 100


class BrokerLost(Exception):
    """The message says why, and holds no credential."""


class _TlsSocket(ssl.SSLSocket):
    def do_handshake(self, block: bool = False) -> None:
        try:
            super().do_handshake(block)
        except OSError:
            # paho would leave it open.
            self.close()
            raise


def tls_context(settings: MqttSettings) -> ssl.SSLContext | None:
    tls = settings.tls
    if not (settings.url and settings.url.scheme == "mqtts"):
        if tls.model_fields_set:
            raise bad_setting("mqtt.tls", "it needs an mqtts:// URL")
        return None
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
        if tls.cert_file:
            context.load_cert_chain(tls.cert_file, tls.key_file)
    except OSError as error:
        raise bad_setting("mqtt.tls", f"its files cannot be used: {error}") from None
    context.sslsocket_class = _TlsSocket
    return context


class Subscription:
    """`on_change` is called after messages have been delivered, and when the connection ends."""

    def __init__(
        self,
        settings: MqttSettings,
        tls: ssl.SSLContext | None,
        deliver: Callable[[mqtt.MQTTMessage], None],
        on_change: Callable[[], None],
        clock: Clock,
    ) -> None:
        # Why the connection ended, once it has.
        self.loss = ""
        # This side ended it, so the broker is known to have all that was not acknowledged.
        self.was_left = False
        self.is_resumed = False
        # A connection can be dead for a while before that shows. It was alive at this time.
        self.heard_at = clock()
        self._clock = clock
        self._settings = settings
        self._deliver = deliver
        self._on_change = on_change
        self._loop = asyncio.get_running_loop()
        self._answered = asyncio.Event()
        self._socket: socket.socket | None = None
        self._is_reading = self._got_packet = False
        self._client = client = mqtt.Client(
            CallbackAPIVersion.VERSION2, settings.client_id, protocol=mqtt.MQTTv5, manual_ack=True
        )
        if settings.username:
            password = settings.password.get_secret_value() if settings.password else None
            client.username_pw_set(settings.username, password)
        if tls:
            client.tls_set_context(tls)
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message, client.on_disconnect = self._on_message, self._on_disconnect

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Raises BrokerLost unless the broker grants the subscription."""
        try:
            await self._connect()
            async with running(every(1, self._keep_alive)):
                with suppress(TimeoutError):
                    async with asyncio.timeout(_PATIENCE):
                        await self._answered.wait()
                if self.loss or not self._answered.is_set():
                    raise BrokerLost(self.loss or f"it did not answer within {_PATIENCE:g} s")
                yield
        finally:
            await self._leave()

    def acknowledge(self, packet_ids: Iterable[int]) -> None:
        for packet_id in packet_ids:
            if not self.loss:
                self._client.ack(packet_id, 1)
        self._write_rest()

    def set_reading(self, is_reading: bool) -> None:
        if self._socket and is_reading != self._is_reading:
            self._is_reading = is_reading
            if is_reading:
                self._loop.add_reader(self._socket, self._hear)
                # TLS may have decrypted more than was asked for, which no socket event announces.
                self._loop.call_soon(self._read)
            else:
                self._loop.remove_reader(self._socket)

    async def _connect(self) -> None:
        url, properties = self._settings.url, Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        assert url
        properties.SessionExpiryInterval, properties.ReceiveMaximum = _NEVER_EXPIRES, IN_FLIGHT
        host = str(url.host).strip("[]")
        port = url.port or (8883 if url.scheme == "mqtts" else 1883)
        try:
            await in_thread(
                lambda: self._client.connect(
                    host, port, _KEEPALIVE, clean_start=False, properties=properties
                )
            )
        except OSError as error:
            raise BrokerLost(error.strerror or str(error)) from None
        if not isinstance(connected := self._client.socket(), socket.socket):
            raise BrokerLost("it closed the connection")
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # paho closes its own descriptor at any time. The loop watches one that only this closes.
        self._socket = socket.fromfd(connected.fileno(), connected.family, connected.type)
        self._socket.setblocking(False)
        self.set_reading(True)

    def _hear(self) -> None:
        self._read()
        if self._client.socket():
            self.heard_at = self._clock()

    def _read(self) -> None:
        for _ in range(_PACKETS_AT_ONCE):
            if not self._is_reading:
                break
            self._got_packet = False
            self._client.loop_read()
            if not self._got_packet and not self._has_decrypted_more():
                break
        else:
            self._loop.call_soon(self._read)
        self._write_rest()
        self._on_change()

    def _has_decrypted_more(self) -> bool:
        connected = self._client.socket()
        return isinstance(connected, ssl.SSLSocket) and connected.pending() > 0

    def _write_rest(self) -> None:
        if self._socket and not self.loss:
            self._client.loop_write()
            if self._client.want_write() and not self.loss:
                self._loop.add_writer(self._socket, self._write_rest)
            else:
                self._loop.remove_writer(self._socket)

    async def _keep_alive(self) -> None:
        self._client.loop_misc()
        self._write_rest()

    def _on_connect(self, _: Any, __: Any, flags: Any, reason: ReasonCode, ___: Any) -> None:
        self.is_resumed = flags.session_present
        if reason.is_failure:
            self._lose(f"it refused the connection: {reason}")
            return
        # A retained message was delivered when it was published, so it is not wanted again.
        options = SubscribeOptions(
            1, retainAsPublished=True, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND
        )
        self._client.subscribe(self._settings.topic, options=options)

    def _on_subscribe(
        self, _: Any, __: Any, ___: int, reasons: list[ReasonCode], ____: Any
    ) -> None:
        if reasons[0].value != 1:
            self._lose(f"it did not grant the subscription at QoS 1: {reasons[0]}")
        self._answered.set()

    def _on_message(self, _: Any, __: Any, message: mqtt.MQTTMessage) -> None:
        self._got_packet = True
        # A broker may send what it has queued before its answer, and more than is read at once.
        self._answered.set()
        self._deliver(message)

    def _on_disconnect(self, _: Any, __: Any, flags: Any, reason: ReasonCode, ___: Any) -> None:
        said = flags.is_disconnect_packet_from_server
        self._loop.call_soon_threadsafe(self._lose, f"it said: {reason}" if said else "it hung up")

    def _lose(self, reason: str) -> None:
        self.loss = self.loss or reason
        if self._socket:
            self.set_reading(False)
            self._loop.remove_writer(self._socket)
        self._answered.set()
        self._on_change()

    async def _leave(self) -> None:
        self.was_left, own = not self.loss, self._socket
        self._lose("it was left")
        self._socket = None
        self._client.disconnect()
        if connected := self._client.socket():
            connected.close()
        if own:
            # Closing with data unread resets the connection, which may cost the broker the last
            # acknowledgements. So read on until it hangs up.
            with own, suppress(OSError, TimeoutError):
                async with asyncio.timeout(_GOODBYE_PATIENCE):
                    while self.was_left and await self._loop.sock_recv(own, 1024 * 1024):
                        pass
