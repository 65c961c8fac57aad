"""A made-up vendor's API, unlike the built-in contract in every way that such APIs tend to be."""

import math
import os
import secrets
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable

from aiohttp import web

PORT = 9410
REQUESTS_PER_SECOND = 5
WARNINGS_PER_DAY, PAGE_SIZE = 7, 3

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def envelope(result: object = None, code: int = 200, message: str = "success") -> web.Response:
    return web.json_response({"code": code, "message": message, "result": result})


class Vendor:
    """It has one session, which ends at the next sign-in or after `calls_per_token` calls."""

    def __init__(self, password: str, calls_per_token: int = 20) -> None:
        self.zones = {"GW-1001": "America/Denver", "GW-1002": "Asia/Kolkata"}
        self.counts = Counter[str]()
        self.tokens: list[str] = []
        self._password = password
        self._calls_per_token = calls_per_token
        self._calls_left = 0
        self._arrivals = deque[float](maxlen=REQUESTS_PER_SECOND)

    def app(self) -> web.Application:
        app = web.Application(middlewares=[self._guard])
        app.router.add_post("/api/login", self._login)
        app.router.add_get("/api/gateway", self._gateway)
        app.router.add_get("/api/chart", self._chart)
        app.router.add_post("/api/warnings", self._warnings)
        return app

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        now = time.monotonic()
        if len(self._arrivals) == REQUESTS_PER_SECOND and now - self._arrivals[0] < 1:
            self.counts["too many"] += 1
            return web.Response(status=429)
        self._arrivals.append(now)
        if request.path != "/api/login":
            token = request.headers.get("loginToken")
            if [token] != self.tokens[-1:] or not self._calls_left:
                self.counts["expired"] += 1
                return envelope(code=401, message=f"token {token} has expired")
            self._calls_left -= 1
        return await handler(request)

    async def _login(self, request: web.Request) -> web.Response:
        form = await request.post()
        self.counts["sign-ins"] += 1
        if form.get("password") != self._password:
            return envelope(code=400, message=f"{form.get('password')} is the wrong password")
        self.tokens.append(secrets.token_hex())
        self._calls_left = self._calls_per_token
        return envelope({"token": self.tokens[-1]})

    async def _gateway(self, request: web.Request) -> web.Response:
        zone = self.zones.get(request.query["id"])
        return envelope({"tz": zone}) if zone else envelope(code=404, message="no such gateway")

    async def _chart(self, request: web.Request) -> web.Response:
        if request.query["day"] < "20200101":
            return envelope(code=500, message="history begins in 2020")
        hours = range(24)
        return envelope(
            {
                "clock": [f"{hour:02}:00" for hour in hours],
                "pvWatts": [round(max(0, 4000 * math.sin((h - 6) * math.pi / 12))) for h in hours],
                "homeWatts": [650] * 20,
                "battery": {"percent": [str(40 + 2 * hour) for hour in hours]},
            }
        )

    async def _warnings(self, request: web.Request) -> web.Response:
        asked = await request.json()
        rows = [
            {
                "ts": asked["from"] + number**2 * 600_000,
                "detail": {"code": 100 + number, "text": f"Grid voltage high at {asked['id']}"},
                "cleared": number % 2 == 0,
            }
            for number in range(WARNINGS_PER_DAY)
        ]
        start = (asked["pageNo"] - 1) * PAGE_SIZE
        return envelope({"total": len(rows), "list": rows[start : start + PAGE_SIZE]})


if __name__ == "__main__":
    web.run_app(Vendor(os.environ["VENDOR_PASSWORD"]).app(), host="127.0.0.1", port=PORT)
