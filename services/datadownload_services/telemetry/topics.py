"""Which device a topic is of. Every topic gives an id, since no message may be turned away."""

import hashlib
import re

MAX_DEVICE_ID = 200

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")


def is_device_id(text: str) -> bool:
    return 0 < len(text) <= MAX_DEVICE_ID and not _CONTROL.search(text)


class Topics:
    """The filter's one `+` stands for the device."""

    def __init__(self, topic_filter: str) -> None:
        before, after = topic_filter.split("+")
        rest = re.escape(after.removesuffix("/#")) + "(?:/.*)?" * after.endswith("/#")
        self._pattern = re.compile(f"{re.escape(before)}([^/]+){rest}", re.DOTALL)

    def device_of(self, topic: str) -> str:
        """A topic that does not fit, as after a change of the filter, is its own device."""
        name = found[1] if (found := self._pattern.fullmatch(topic)) else topic
        if is_device_id(name):
            return name
        digest = hashlib.sha256(name.encode()).hexdigest()[:16]
        return f"{_CONTROL.sub('_', name)[: MAX_DEVICE_ID - 17]}~{digest}"
