"""A collection of frozen dataclasses.

`id` is stored as `_id`, a message as its bytes, and a field that is at its default not at all. So a
field that a query compares with an empty value has no default.
"""

from collections.abc import Callable, Iterable
from dataclasses import fields
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import cattrs
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override
from google.protobuf.message import Message
from pymongo import DeleteOne, InsertOne, ReturnDocument, UpdateOne

from datadownload_services.runtime.stores.queries import Collection, Query, Record, Session, find

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

T = TypeVar("T", bound="DataclassInstance")


def _is_message(cls: object) -> bool:
    return isinstance(cls, type) and issubclass(cls, Message)


_converter = cattrs.Converter(omit_if_default=True, detailed_validation=False)
_converter.register_structure_hook(datetime, lambda moment, _: moment)
_converter.register_structure_hook_func(_is_message, lambda data, cls: cls.FromString(data))
_converter.register_unstructure_hook_func(_is_message, lambda message: message.SerializeToString())


class Records(Generic[T]):
    """Every change writes the `volatile` fields, which are also set without reading the record."""

    def __init__(self, collection: Collection, cls: type[T], volatile: Iterable[str] = ()) -> None:
        self.collection = collection
        # A projection of just what the class holds.
        self.fields = [field.name for field in fields(cls) if field.name != "id"]
        self._volatile = frozenset(volatile)
        key = override(rename="_id")
        structure = make_dict_structure_fn(cls, _converter, id=key)
        self.read: Callable[[Record], T] = lambda record: structure(record, cls)
        self.write: Callable[[T], Record] = make_dict_unstructure_fn(
            cls, _converter, _cattrs_omit_if_default=True, id=key
        )

    async def one(self, query: Query, session: Session | None = None, **options: Any) -> T | None:
        found = await self.find(query, limit=1, session=session, **options)
        return found[0] if found else None

    async def find(self, query: Query, **options: Any) -> list[T]:
        return list(map(self.read, await find(self.collection, query, **options)))

    async def insert(self, value: T, session: Session | None = None) -> None:
        await self.collection.insert_one(self.write(value), session=session)

    async def update(
        self, query: Query, update: Query, session: Session | None = None, **options: Any
    ) -> T | None:
        """The record as it is afterwards. None if none matches."""
        record = await self.collection.find_one_and_update(
            query, update, return_document=ReturnDocument.AFTER, session=session, **options
        )
        return self.read(record) if record else None

    def difference(self, before: T, after: T) -> Record:
        """An update that touches only the fields that differ, so that others' changes stay."""
        old, new, volatile = self.write(before), self.write(after), self._volatile
        changed = {k: v for k, v in new.items() if k not in old or old[k] != v or k in volatile}
        return {"$set": changed, "$unset": dict.fromkeys((old.keys() | volatile) - new.keys(), "")}

    def operation(
        self, before: T | None, after: T | None, condition: Callable[[T], Query]
    ) -> InsertOne[Record] | UpdateOne | DeleteOne:
        """For a bulk write. A record that is there must meet its `condition`."""
        if before is None:
            assert after
            return InsertOne(self.write(after))
        if after is None:
            return DeleteOne(condition(before))
        return UpdateOne(condition(before), self.difference(before, after))
