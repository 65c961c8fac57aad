"""The names of exported files."""

from collections import Counter
from datetime import datetime

from datadownload import v1
from datadownload.errors import InvalidArgument
from datadownload.member_names import MemberNames
from datadownload_services.kinds.days import choose_zone, tzinfo_of
from datadownload_services.runtime.lengths import check_length

TIME_FORMATS = {
    "YYYYMMDDHHMMSS": "%Y%m%d%H%M%S",
    "YYYYMMDD_HHMMSS": "%Y%m%d_%H%M%S",
    "YYYY-MM-DD_HH-MM-SS": "%Y-%m-%d_%H-%M-%S",
    "YYYYMMDD": "%Y%m%d",
    "YYYY-MM-DD": "%Y-%m-%d",
}
DEFAULT = v1.NameTemplate(
    parts=[
        v1.NamePart(type=v1.NAME_PART_TYPE_MODULE),
        v1.NamePart(type=v1.NAME_PART_TYPE_TIME, time_format="YYYYMMDDHHMMSS"),
    ]
)

_MAX_PARTS, _MAX_TEXT = 8, 32
_FORBIDDEN = set('<>:"/\\|?*')


def file_name(
    template: v1.NameTemplate, module: str, title: str, now: datetime, extension: str
) -> str:
    moment = now.astimezone(tzinfo_of(template.time_zone or "UTC"))

    def stem(parts: v1.NameTemplate) -> str:
        texts = {v1.NAME_PART_TYPE_MODULE: module, v1.NAME_PART_TYPE_TITLE: title}
        filled = (
            f"{moment:{TIME_FORMATS[part.time_format or next(iter(TIME_FORMATS))]}}"
            if part.type == v1.NAME_PART_TYPE_TIME
            else texts.get(part.type, part.text)
            for part in parts.parts
        )
        return "_".join(filter(None, map(str.strip, filled)))

    return MemberNames().assign([f"{stem(template) or stem(DEFAULT)}.{extension}"])


def check(template: v1.NameTemplate) -> None:
    if len(template.parts) > _MAX_PARTS:
        raise InvalidArgument.of(
            "template.parts", f"a name has at most {_MAX_PARTS} parts"
        ).because("TOO_MANY", most=_MAX_PARTS)
    if template.time_zone and not choose_zone(template.time_zone, None):
        raise InvalidArgument.of(
            "template.timeZone", "is not an IANA zone, such as Asia/Shanghai"
        ).because("BAD_ZONE")
    uses = Counter[int]()
    for number, part in enumerate(template.parts):
        field = f"template.parts[{number}]"
        uses[part.type] += 1
        if not part.type or part.type not in v1.NamePartType.values():
            raise InvalidArgument.of(f"{field}.type", "choose title, module, time or text")
        if part.type != v1.NAME_PART_TYPE_TEXT and uses[part.type] > 1:
            raise InvalidArgument.of(f"{field}.type", "only text may stand more than once")
        check_length(f"{field}.text", part.text, _MAX_TEXT)
        if _FORBIDDEN & set(part.text) or not part.text.isprintable():
            problem = 'must be printable, and hold none of < > : " / \\ | ? *'
            raise InvalidArgument.of(f"{field}.text", problem)
        if part.time_format not in ("", *TIME_FORMATS):
            choices = ", ".join(TIME_FORMATS)
            raise InvalidArgument.of(f"{field}.timeFormat", f"choose from {choices}")
