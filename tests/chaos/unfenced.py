"""Switches fencing off in this process, so that any round may write to any document."""

from datadownload_services.document import bodies, stored_files


def install():
    for module in (bodies, stored_files):
        assert module.writable
        module.writable = lambda record, round_id: record
