"""Messages to JSON bodies and back."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import orjson
from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message
from starlette.requests import Request

from datadownload.errors import InvalidArgument
from datadownload.routes import object_type, printable, set_field
from datadownload_gateway import limits
from datadownload_gateway.refusals import BodyTooLarge, TooSlow

# Above this size, converting would hold up the event loop for tens of milliseconds.
_THREAD_BYTES = 128 * 1024
# One at a time, since parsing takes several times a body's size.
_DECODER = ThreadPoolExecutor(1, thread_name_prefix="decode")


async def read_body(
    request: Request,
    most: int = limits.SMALL_BODY_BYTES,
    admit: Callable[[int], Awaitable[None]] | None = None,
) -> bytearray:
    """Before a body that is not small is read, `admit` is given its size, and may refuse it."""
    stated = int(request.headers.get("content-length", 0))
    if stated > most:
        raise BodyTooLarge(most)
    body, pieces = bytearray(), request.stream()
    end = asyncio.get_running_loop().time() + limits.BODY_SECONDS
    while True:
        if admit and max(stated, len(body)) > limits.SMALL_BODY_BYTES:
            await admit(stated or most)
            admit = None
        try:
            async with asyncio.timeout_at(end), asyncio.timeout(limits.BODY_SILENCE_SECONDS):
                data = await anext(pieces, None)
        except TimeoutError:
            raise TooSlow(
                f"a body must arrive within {limits.BODY_SECONDS:g} s, "
                f"with no pause of {limits.BODY_SILENCE_SECONDS:g} s"
            ) from None
        if data is None:
            return body
        body += data
        if len(body) > most:
            raise BodyTooLarge(most)


async def decode(body: bytearray, message: Message) -> None:
    if len(body) > _THREAD_BYTES:
        await asyncio.get_running_loop().run_in_executor(_DECODER, _decode, body, message)
    elif body.strip():
        _decode(body, message)


async def encode(message: Message) -> bytes:
    if message.ByteSize() > _THREAD_BYTES:
        return await asyncio.to_thread(_encode, message)
    return _encode(message)


def _encode(message: Message) -> bytes:
    return orjson.dumps(
        json_format.MessageToDict(message, always_print_fields_with_no_presence=True)
    )


def _decode(body: bytearray, message: Message) -> None:
    if sum(map(body.count, b",:[{")) > limits.MAX_BODY_VALUES:
        raise BodyTooLarge(limits.MAX_BODY_VALUES, "commas, colons and opening brackets")
    try:
        value = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise InvalidArgument(f"the body is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise InvalidArgument("the body must be a JSON object")
    _merge(value, message, "")


def _merge(members: dict[str, Any], message: Message, prefix: str) -> None:
    # ParseDict alone takes a list or a string for an object, and repeats bad values, which may be
    # passwords, in its errors.
    fields = _fields_by_key(message.DESCRIPTOR)
    for key, value in members.items():
        field = fields.get(key)
        if field is None:
            raise InvalidArgument.of(prefix + printable(key), "unknown field")
        name = prefix + field.json_name
        if key != field.json_name and field.json_name in members:
            raise InvalidArgument.of(name, "is given more than once")
        if value is None:
            continue
        if field.message_type and field.message_type.GetOptions().map_entry:
            getattr(message, field.name).update(_texts(_object(value, name), name))
        elif not object_type(field):
            set_field(message, field, value, name)
        elif not field.is_repeated:
            getattr(message, field.name).SetInParent()
            _merge(_object(value, name), getattr(message, field.name), f"{name}.")
        elif isinstance(value, list):
            for index, item in enumerate(value):
                place = f"{name}[{index}]"
                _merge(_object(item, place), getattr(message, field.name).add(), f"{place}.")
        else:
            raise InvalidArgument.of(name, "must be a list of objects")


@cache
def _fields_by_key(message: Descriptor) -> Mapping[str, FieldDescriptor]:
    return {key: field for field in message.fields for key in (field.json_name, field.name)}


def _texts(members: dict[str, Any], name: str) -> dict[str, str]:
    """For a map of strings, in which a number or a boolean stands for its text."""
    if nested := [key for key, value in members.items() if isinstance(value, dict | list)]:
        raise InvalidArgument.of(f"{name}.{printable(nested[0])}", "must be a single value")
    return {
        key: value if isinstance(value, str) else orjson.dumps(value).decode()
        for key, value in members.items()
        if value is not None
    }


def _object(value: Any, name: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InvalidArgument.of(name, "must be an object")
    return value
