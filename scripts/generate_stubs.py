"""Compile protos/ into clients/datadownload/v1/.

Beside protoc's output this writes `descriptors.binpb`, which keeps the comments for the OpenAPI
document, and `stubs.py`, typed stubs that work over any `datadownload.transport.Transport`.
"""

import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

from google.api import annotations_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorSet, MethodDescriptorProto
from grpc_tools import protoc

ROOT = Path(__file__).resolve().parent.parent
OUTPUT = ROOT / "clients/datadownload/v1"
GOOGLEAPIS = Path(annotations_pb2.__file__).parents[2]

STUBS_HEADER = '''"""Generated from the protos. Do not edit."""

from collections.abc import AsyncGenerator, AsyncIterable

from datadownload.transport import Transport
'''


def compile_protos(scratch: Path) -> None:
    # The plugin's own launcher is not on PATH in every build environment.
    plugin = scratch / "protoc-gen-mypy"
    plugin.write_text(
        f'#!/bin/sh\nexec "{sys.executable}" -c "from mypy_protobuf.main import main; main()"\n'
    )
    plugin.chmod(0o700)
    failed = protoc.main(
        [
            "protoc",
            f"-I{ROOT / 'protos'}",
            f"-I{GOOGLEAPIS}",
            f"-I{resources.files('grpc_tools') / '_proto'}",
            f"--plugin=protoc-gen-mypy={plugin}",
            f"--python_out={ROOT / 'clients'}",
            f"--grpc_python_out={ROOT / 'clients'}",
            f"--mypy_out=quiet:{ROOT / 'clients'}",
            f"--descriptor_set_out={OUTPUT / 'descriptors.binpb'}",
            "--include_source_info",
            *sorted(str(path) for path in (ROOT / "protos").rglob("*.proto")),
        ]
    )
    if failed:
        sys.exit("protoc failed")


def stub_method(method: MethodDescriptorProto, types: dict[str, str]) -> Iterator[str]:
    name = re.sub(r"(?<!^)(?=[A-Z])", "_", method.name).lower()
    request, reply = types[method.input_type], types[method.output_type]
    arguments = f'self._methods["{method.name}"], request, {reply}'
    if method.server_streaming:
        yield f"    def {name}(self, request: {request}) -> AsyncGenerator[{reply}, None]:"
        yield f"        return self._transport.stream({arguments})\n"
    elif method.client_streaming:
        yield f"    async def {name}(self, request: AsyncIterable[{request}]) -> {reply}:"
        yield f"        return await self._transport.upload({arguments})\n"
    else:
        yield f"    async def {name}(self, request: {request}) -> {reply}:"
        yield f"        return await self._transport.call({arguments})\n"


def stubs(descriptors: FileDescriptorSet) -> Iterator[str]:
    modules = {file.name: f"{Path(file.name).stem}_pb2" for file in descriptors.file}
    types = {
        f".{file.package}.{message.name}": f"{modules[file.name]}.{message.name}"
        for file in descriptors.file
        for message in file.message_type
    }
    yield STUBS_HEADER
    yield f"from datadownload.v1 import {', '.join(modules.values())}\n"
    services = []
    for file in descriptors.file:
        for service in file.service:
            services.append(f"{service.name}.DESCRIPTOR")
            yield f"\nclass {service.name}:"
            yield f'    DESCRIPTOR = {modules[file.name]}.DESCRIPTOR.services_by_name["{service.name}"]'  # noqa: E501
            yield "    _methods = DESCRIPTOR.methods_by_name\n"
            yield "    def __init__(self, transport: Transport) -> None:"
            yield "        self._transport = transport\n"
            for method in service.method:
                yield from stub_method(method, types)
    yield f"\nSERVICES = ({', '.join(services)},)\n"


def exports(descriptors: FileDescriptorSet) -> Iterator[str]:
    """Gather every message, enum and enum value, so that `v1.Task` needs no file name."""
    yield '"""Generated from the protos. Do not edit."""\n'
    for file in descriptors.file:
        names = [declared.name for declared in (*file.message_type, *file.enum_type)]
        names += [value.name for enum in file.enum_type for value in enum.value]
        for name in names:
            yield f"from datadownload.v1.{Path(file.name).stem}_pb2 import {name} as {name}"


def main() -> None:
    shutil.rmtree(OUTPUT, ignore_errors=True)
    OUTPUT.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        compile_protos(Path(scratch))
    descriptors = FileDescriptorSet.FromString((OUTPUT / "descriptors.binpb").read_bytes())
    (OUTPUT / "stubs.py").write_text("\n".join(stubs(descriptors)))
    (OUTPUT / "__init__.py").write_text("\n".join(exports(descriptors)))


if __name__ == "__main__":
    main()
