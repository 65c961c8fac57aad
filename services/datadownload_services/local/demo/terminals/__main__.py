"""Runs the simulated terminals on the broker that the `mqtt` settings name, until a signal."""

import sys

from datadownload_services.local.demo.terminals.fleet import TERMINALS
from datadownload_services.local.demo.terminals.publishing import publish
from datadownload_services.local.stopping import run_until_signalled
from datadownload_services.runtime.observe.logs import configure_logging
from datadownload_services.runtime.settings import StartupError, load_settings

if __name__ == "__main__":
    try:
        settings = load_settings()
        configure_logging(settings.log)
        run_until_signalled(publish(settings.mqtt, TERMINALS))
    except (StartupError, OSError) as error:
        sys.exit(f"Error: {error}")
