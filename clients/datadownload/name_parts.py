"""The parts of a name template, as words: `title`, `module`, `time:FORMAT`, `text:TEXT`."""

from datadownload import v1
from datadownload.errors import InvalidArgument
from datadownload.states import enum_word


def parse_part(word: str) -> v1.NamePart:
    name, colon, value = word.partition(":")
    match name, colon:
        case "title", "":
            return v1.NamePart(type=v1.NAME_PART_TYPE_TITLE)
        case "module", "":
            return v1.NamePart(type=v1.NAME_PART_TYPE_MODULE)
        case "time", _:
            return v1.NamePart(type=v1.NAME_PART_TYPE_TIME, time_format=value)
        case "text", ":":
            return v1.NamePart(type=v1.NAME_PART_TYPE_TEXT, text=value)
    problem = f"{word!r} is not a part; write title, module, time, time:FORMAT or text:TEXT"
    raise InvalidArgument.of("template.parts", problem)


def part_word(part: v1.NamePart) -> str:
    if part.type == v1.NAME_PART_TYPE_TEXT:
        return f"text:{part.text}"
    if part.type == v1.NAME_PART_TYPE_TIME and part.time_format:
        return f"time:{part.time_format}"
    return enum_word(part, "type")
