"""Runs the simulated upstream on the loopback port given as the only argument."""

import sys
from datetime import UTC, datetime

from aiohttp import web

from datadownload_services.local.demo.server import build_app

if __name__ == "__main__":
    app = build_app(lambda: datetime.now(UTC))
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), shutdown_timeout=1)
