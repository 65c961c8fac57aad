"""Firmware updates: the system's every 90 days, and the hub's every 180."""

import random
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta

from datadownload_services.local.demo.fleet import COMMISSIONED, GATEWAY, Site
from datadownload_services.local.demo.messages import Row

_DURATION = timedelta(minutes=25)


@dataclass(frozen=True)
class Order:
    site: Site
    number: str
    release: int
    created: datetime

    @property
    def hub(self) -> str:
        return f"{self.site.serial}-HUB"

    def row(self) -> Row:
        return {
            "orderNo": self.number,
            "status": "done",
            "createdAt": f"{self.created:%Y-%m-%dT%H:%M:%SZ}",
            "finishedAt": f"{self.created + _DURATION:%Y-%m-%dT%H:%M:%SZ}",
        }

    def device_versions(self) -> list[Row]:
        return [
            {
                "scope": "gate" if device.dev_type == GATEWAY else "sub",
                "deviceSn": device.serial,
                "name": "EMS" if device.dev_type == GATEWAY else "BMS",
                "fromVersion": f"3.{self.release - 1}",
                "toVersion": f"3.{self.release}",
            }
            for device in self.site.devices
        ]

    def hub_files(self) -> list[Row]:
        return [
            {"fileOrder": n, "fileName": name, "version": f"1.{self.release}", "status": "done"}
            for n, name in enumerate(("bootloader.img", "application.img"), start=1)
        ]


def system_orders(site: Site, now: datetime) -> list[Order]:
    return _orders(site, now, "SYS", timedelta(days=90))


def hub_orders(site: Site, now: datetime) -> list[Order]:
    return _orders(site, now, "HUB", timedelta(days=180))


def _orders(site: Site, now: datetime, series: str, interval: timedelta) -> list[Order]:
    rollout_delay = timedelta(hours=random.Random(site.serial + series).randrange(14 * 24))
    installed = datetime.combine(COMMISSIONED, time(), UTC) + rollout_delay
    finished = (now - _DURATION - installed) // interval
    return [
        Order(site, f"{series}-{release:04}", release, installed + release * interval)
        for release in range(1, finished + 1)
    ]
