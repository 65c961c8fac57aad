"""What installed Python packages add through entry points."""

from collections.abc import Mapping
from importlib.metadata import entry_points

from datadownload_services.runtime.settings import StartupError


def load_plugins(group: str) -> Mapping[str, object]:
    plugins: dict[str, object] = {}
    for entry in entry_points(group=group):
        if entry.name in plugins:
            raise StartupError(f"two packages add {entry.name} to {group}; uninstall one")
        try:
            plugins[entry.name] = entry.load()
        except Exception as error:
            raise StartupError(f"cannot load {entry.name} of {group}: {error!r}") from error
    return plugins
