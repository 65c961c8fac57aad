"""JSON Schemas of messages, described by the comments in the protos."""

import re
from collections.abc import Collection, Iterator
from importlib import resources
from typing import Any

from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from datadownload import v1

Schema = dict[str, Any]

_INT64: Schema = {"type": "string", "format": "int64"}
_UINT32: Schema = {"type": "integer", "format": "int64", "minimum": 0}
_SCALARS: dict[int, Schema] = {
    FieldDescriptor.CPPTYPE_BOOL: {"type": "boolean"},
    FieldDescriptor.CPPTYPE_STRING: {"type": "string"},
    FieldDescriptor.CPPTYPE_INT32: {"type": "integer", "format": "int32"},
    FieldDescriptor.CPPTYPE_UINT32: _UINT32,
    FieldDescriptor.CPPTYPE_INT64: _INT64,
    FieldDescriptor.CPPTYPE_UINT64: _INT64,
    FieldDescriptor.CPPTYPE_FLOAT: {"type": "number", "format": "float"},
    FieldDescriptor.CPPTYPE_DOUBLE: {"type": "number", "format": "double"},
}
_WELL_KNOWN: dict[str, Schema] = {
    "google.protobuf.Timestamp": {"type": "string", "format": "date-time"},
    "google.protobuf.Duration": {"type": "string", "pattern": r"^-?[0-9]+(\.[0-9]{1,9})?s$"},
}


def reference(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


class Schemas:
    """Gathers in `components` each schema that something refers to.

    A reply always has its fields without presence, and a request may leave out any field. So a
    message inside a request has a schema of its own, whose name ends in "Input".
    """

    def __init__(self) -> None:
        self.components: dict[str, Schema] = {}
        packed = resources.files(v1).joinpath("descriptors.binpb").read_bytes()
        files = FileDescriptorSet.FromString(packed).file
        self._comments = dict(comment for file in files for comment in _comments(file))

    def described(self, full_name: str) -> Schema:
        """The `description` member for a declaration, if it has a comment."""
        comment = self._comments.get(full_name)
        return {"description": comment} if comment else {}

    def reply(self, message: Descriptor) -> Schema:
        return self._message(message, message.name, (), is_input=False)

    def body(self, message: Descriptor, path_fields: Collection[str]) -> Schema:
        return self._message(message, message.name, path_fields, is_input=True)

    def field(self, field: FieldDescriptor, *, is_input: bool) -> Schema:
        if field.message_type and field.message_type.GetOptions().map_entry:
            values = self._value(field.message_type.fields_by_name["value"], is_input)
            return {"type": "object", "additionalProperties": values}
        value = self._value(field, is_input)
        return {"type": "array", "items": value} if field.is_repeated else value

    def _value(self, field: FieldDescriptor, is_input: bool) -> Schema:
        if message := field.message_type:
            name = message.name + ("Input" if is_input else "")
            return _WELL_KNOWN.get(message.full_name) or self._message(message, name, (), is_input)
        if field.enum_type:
            return self._enum(field.enum_type)
        if field.type == FieldDescriptor.TYPE_BYTES:
            return {"type": "string", "contentEncoding": "base64"}
        return _SCALARS[field.cpp_type]

    def _message(
        self, message: Descriptor, name: str, without: Collection[str], is_input: bool
    ) -> Schema:
        if name not in self.components:
            schema = self.components[name] = {"type": "object"} | self.described(message.full_name)
            fields = [field for field in message.fields if field.name not in without]
            schema["properties"] = {
                f.json_name: self.field(f, is_input=is_input) | self.described(f.full_name)
                for f in fields
            }
            if is_input:
                schema["additionalProperties"] = False
            else:
                schema["required"] = [f.json_name for f in fields if not f.has_presence]
        return reference(name)

    def _enum(self, enum: EnumDescriptor) -> Schema:
        names = [value.name for value in enum.values]
        notes = [
            f"- `{name}`: {comment}"
            for name in names
            if (comment := self._comments.get(f"{enum.full_name}.{name}"))
        ]
        text = "\n".join([self._comments.get(enum.full_name, ""), *notes]).strip()
        schema = {"type": "string", "enum": names}
        self.components[enum.name] = schema | ({"description": text} if text else {})
        return reference(enum.name)


def _comments(file: FileDescriptorProto) -> Iterator[tuple[str, str]]:
    """The full name and the comment of each declaration that has one."""
    for location in file.source_code_info.location:
        # A declaration's path is pairs of a field number and an index.
        if location.leading_comments and len(location.path) % 2 == 0:
            node: Any = file
            names = [file.package]
            for number, index in zip(location.path[::2], location.path[1::2], strict=True):
                node = getattr(node, node.DESCRIPTOR.fields_by_number[number].name)[index]
                names.append(node.name)
            paragraphs = re.split(r"\n\s*\n", location.leading_comments.strip())
            yield ".".join(names), "\n\n".join(" ".join(p.split()) for p in paragraphs)
