"""What a package needs to add a type of source or a kind. These names are stable."""

from datadownload_services.kinds.batches import parts_from_columns, parts_from_rows
from datadownload_services.kinds.days import LocalDay, choose_zone
from datadownload_services.kinds.kind import Kind
from datadownload_services.kinds.registry import Kinds
from datadownload_services.runtime.settings import Declaration, bad_setting
from datadownload_services.sources.sharing import Sharing
from datadownload_services.sources.source import (
    Invalid,
    Parts,
    Rejected,
    Site,
    Source,
    SourceError,
    SourceSettings,
    TimedOut,
    WhileUploading,
)

__all__ = [
    "Declaration",
    "Invalid",
    "Kind",
    "Kinds",
    "LocalDay",
    "Parts",
    "Rejected",
    "Sharing",
    "Site",
    "Source",
    "SourceError",
    "SourceSettings",
    "TimedOut",
    "WhileUploading",
    "bad_setting",
    "choose_zone",
    "parts_from_columns",
    "parts_from_rows",
]
