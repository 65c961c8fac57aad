"""An HTTP upstream whose replies a test writes out."""

import json

from aiohttp import web


class Script:
    """Gives its replies in turn, and keeps the requests."""

    def __init__(self):
        self.url, self.replies, self.requests, self.bodies = "", [], [], []

    async def __call__(self, request):
        self.requests.append(request)
        self.bodies.append(await request.read())
        reply = self.replies.pop(0)
        return reply if isinstance(reply, web.Response) else web.json_response(reply)

    @property
    def targets(self):
        return [request.raw_path for request in self.requests]


def page(*numbers, **fields):
    return {"items": [{"n": number} for number in numbers], **fields}


def paged(how):
    parameter = json.loads(how.split(",")[0].removeprefix("by = "))
    query = "" if parameter in ("link", "none") else f"&p={{{parameter}}}"
    return f'url = "/d?day={{date}}{query}"\nrows = "items"\npaging = {{ {how} }}'
