"""`datadownload device`"""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import click

from datadownload import Client, v1
from datadownload.cli import options
from datadownload.cli.gnss import event_text, rtcm_text, signal_text, state_text, value
from datadownload.cli.link import print_link
from datadownload.cli.meter import meter
from datadownload.cli.outcome import print_saved
from datadownload.cli.tables import Columns, Listing, print_json, print_json_line, print_record
from datadownload.cli.text import SIMULATED, counted, joined, local_time, note, say, yes
from datadownload.doubts import explained
from datadownload.states import enum_word

_COLUMNS: Columns[v1.GnssDevice] = {
    "id": lambda device: device.id,
    "last message": lambda device: local_time(device.last_message_time),
    "fix": lambda device: enum_word(device.state, "fix"),
    "latitude": lambda device: value(device.state, "latitude"),
    "longitude": lambda device: value(device.state, "longitude"),
    "altitude": lambda device: value(device.state, "altitude"),
    "satellites": lambda device: value(device.state, "satellites_used"),
    "notes": lambda device: "simulated" if device.simulated else "",
}
_FIELDS: Columns[v1.GnssDevice] = {
    "Device": lambda device: device.id,
    "Simulated": lambda device: yes(device.simulated),
    "First message": lambda device: local_time(device.first_message_time),
    "Last message": lambda device: local_time(device.last_message_time),
    "Last event": lambda device: local_time(device.state.event_time),
    "Fix": lambda device: enum_word(device.state, "fix"),
    "Latitude": lambda device: value(device.state, "latitude"),
    "Longitude": lambda device: value(device.state, "longitude"),
    "Altitude": lambda device: value(device.state, "altitude"),
    "Satellites used": lambda device: value(device.state, "satellites_used"),
    "Satellites in view": lambda device: len(device.state.signal.satellites) or "",
    "Signals": lambda device: signal_text(device.state.signal),
    "RTCM": lambda device: rtcm_text(device.state.rtcm),
}
_EVENT_COLUMNS: Columns[v1.DeviceEvent] = {
    "time": lambda event: local_time(event.time),
    "message": lambda event: event.message_id,
    "type": lambda event: event.type,
    "talker": lambda event: event.talker,
    "content": event_text,
}
_MESSAGE_COLUMNS: Columns[v1.RawMessage] = {
    "id": lambda message: message.id,
    "received": lambda message: local_time(message.receive_time),
    "bytes": lambda message: message.size,
    "state": enum_word,
    "attempts": lambda message: message.attempts,
    "next try": lambda message: local_time(message.retry_time),
    "error": lambda message: message.error,
    "notes": lambda message: "redelivered" if message.redelivered else "",
}
_GAP_COLUMNS: Columns[v1.IngestGap] = {
    "start": lambda gap: local_time(gap.start_time),
    "end": lambda gap: local_time(gap.end_time) or "not yet",
    "cause": lambda gap: enum_word(gap, "cause"),
    "notes": lambda gap: "the broker kept nothing" if gap.session_lost else "",
}

_range_options = options.time_options("--start", "--end")


@click.group()
def device() -> None:
    """Follow GNSS terminals, and download their raw data."""


@device.command("list")
@click.option("--search", default="", metavar="TEXT", help="Only ids that hold this, in any case.")
@options.listing_options
@options.with_client
def list_devices(client: Client, listing: Listing, search: str) -> None:
    """List the devices that you may see."""
    listing.print(client.devices.list(search=search), _COLUMNS)


@device.command()
@click.argument("device_id")
@options.json_option
@options.with_client
def show(client: Client, device_id: str, as_json: bool) -> None:
    """Show a device's latest state."""
    print_record(client.devices.get(device_id), _FIELDS, as_json)


@device.command()
@click.argument("device_id")
@_range_options
@click.option("--type", "types", multiple=True, help="Only such, as in nmea_gga. Repeatable.")
@click.option("--newest-first", is_flag=True, help="Begin with the latest.")
@options.listing_options
@options.with_client
def events(client: Client, listing: Listing, device_id: str, **filters: Any) -> None:
    """List a device's parsed sentences and RTCM summaries."""
    listing.print(client.devices.events(device_id, **filters), _EVENT_COLUMNS)


@device.command()
@click.argument("device_id")
@click.option("--events", "each_event", is_flag=True, help="Print each event, not the state.")
@options.listing_options
@options.with_client
def watch(client: Client, listing: Listing, device_id: str, each_event: bool) -> None:
    """Print a line for each change of a device, until Ctrl-C."""

    def lines() -> Iterator[v1.GnssDevice | v1.DeviceEvent]:
        for number, update in enumerate(client.devices.watch(device_id)):
            if update.device.simulated and not number:
                note(SIMULATED)
            yield from update.events if each_event else [update.device]

    for line in islice(lines(), listing.limit):
        if listing.as_json:
            print_json_line(line)
        elif isinstance(line, v1.DeviceEvent):
            say(joined(local_time(line.time), line.type, line.talker, event_text(line)))
        else:
            # The latest message may not be parsed yet, so the state goes with its own time.
            time = local_time(line.state.event_time) or local_time(line.last_message_time)
            say(joined(time, state_text(line.state)))


@device.command()
@click.argument("device_id")
@_range_options
@options.state_option(v1.ParseState)
@options.listing_options
@options.with_client
def messages(client: Client, listing: Listing, device_id: str, **filters: Any) -> None:
    """List a device's messages, with how parsing went."""
    listing.print(client.devices.messages(device_id, **filters), _MESSAGE_COLUMNS)


@device.command()
@_range_options
@options.listing_options
@options.with_client
def gaps(client: Client, listing: Listing, **span: Any) -> None:
    """List the periods in which messages may have been lost."""
    listing.print(client.devices.gaps(**span), _GAP_COLUMNS)


@device.command()
@click.argument("device_id")
@_range_options
@options.output_option()
@options.json_option
@options.with_client
def download(client: Client, device_id: str, output: Path, as_json: bool, **span: Any) -> None:
    """Save the exact bytes that arrived in a range of time."""
    simulated = client.devices.get(device_id).simulated
    with meter() as progress:
        info = client.devices.save_raw(device_id, output=output, on_progress=progress, **span)
    if as_json:
        print_json(info)
    else:
        print_saved(output, info)
    if not info.size:
        note("Nothing arrived in that range.")
    elif simulated:
        note(SIMULATED)
    for doubt in info.doubts:
        note(f"Doubt: {explained(doubt)}. `datadownload device gaps` lists them.")


@device.command()
@click.argument("device_id")
@_range_options
@options.with_client
def link(client: Client, device_id: str, **span: Any) -> None:
    """Print a short-lived link to the bytes of a range of time."""
    print_link(client.devices.link(device_id, **span))


@device.command()
@click.argument("device_id", default="")
@click.option("--all", "every_device", is_flag=True, help="Of every device.")
@_range_options
@click.option("--failed", "only_failed", is_flag=True, help="Only those that have failed.")
@options.json_option
@options.with_client
def replay(
    client: Client, device_id: str, every_device: bool, as_json: bool, **filters: Any
) -> None:
    """Have messages parsed again (admins)."""
    if bool(device_id) == every_device:
        raise click.UsageError("Give either DEVICE_ID or --all.")
    count = client.devices.replay(device_id, **filters)
    if as_json:
        print_json(v1.ReplayMessagesResponse(replayed_count=count))
    else:
        say(f"{counted(count, 'message')} will be parsed again.")
