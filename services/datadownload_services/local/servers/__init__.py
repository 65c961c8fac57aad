"""How each store is set up and run. A module here has a `PACKAGE` and a `prepare`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from datadownload_services.local.supervisor import Program

USER = DATABASE = "datadownload"


@dataclass(frozen=True)
class Server:
    program: Program
    # The `DATADOWNLOAD_*` variables that point the services at it.
    settings: Mapping[str, str] = field(repr=False)


def server_environment(**variables: str) -> dict[str, str]:
    """Not inherited, since the user's own PGPORT or MINIO_* would reconfigure the server."""
    environment = {"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC", **variables}
    # Some builds of Python, which starts PostgreSQL for root, need it to find libpython.
    if libraries := os.environ.get("LD_LIBRARY_PATH"):
        environment["LD_LIBRARY_PATH"] = libraries
    return environment
