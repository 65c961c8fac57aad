"""The folder that holds the geodatabases, and their versions. Its calls block."""

import hashlib
from pathlib import Path

from datadownload.errors import Unavailable
from datadownload_services.geodatabase.gdal import GeodatabaseError
from datadownload_services.runtime.settings import bad_setting


class SourceFolder:
    def __init__(self, folder: Path | None) -> None:
        if folder is None or not folder.is_dir():
            raise bad_setting("geo.folder", f"there is no folder {folder}")
        self._folder = folder

    def path(self, source: str) -> Path:
        if not source.lower().endswith((".gdb", ".gdb.zip")) or not source.isprintable():
            raise GeodatabaseError(f"{source!r} is not the name of a .gdb folder or a .gdb.zip")
        folder = self._folder.resolve()
        path = (folder / source).resolve()
        if not path.is_relative_to(folder):
            raise GeodatabaseError(f"{source!r} is outside the folder of geodatabases")
        if not path.exists():
            raise GeodatabaseError(f"the folder of geodatabases holds no {source!r}")
        return path

    def version(self, source: str) -> str:
        """From the names, sizes and times of its files, since reading them would cost a clip."""
        path = self.path(source)
        digest = hashlib.sha256()
        try:
            for file in sorted(path.iterdir()) if path.is_dir() else [path]:
                # ArcGIS writes these even to look.
                if file.suffix != ".lock":
                    status = file.stat()
                    digest.update(repr((file.name, status.st_size, status.st_mtime_ns)).encode())
        except FileNotFoundError:
            raise Unavailable(f"a file of {source!r} went away while it was being read") from None
        return digest.hexdigest()[:32]
