"""Runs the simulated upstream on `[HOST:]PORT`, the only argument. The default host is loopback."""

import sys
from datetime import UTC, datetime

from aiohttp import web

from datadownload_services.local.demo.server import build_app

if __name__ == "__main__":
    app = build_app(lambda: datetime.now(UTC))
    host, _, port = sys.argv[1].rpartition(":")
    web.run_app(app, host=host or "127.0.0.1", port=int(port), shutdown_timeout=1)
