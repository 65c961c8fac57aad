"""What users and monitoring systems do to a running stack."""

import httpx
from prometheus_client.parser import text_string_to_metric_families

ORDER = {"kinds": ["power-flow"], "start_date": "2025-03-10", "end_date": "2025-03-11"}


async def get(address, path):
    async with httpx.AsyncClient(trust_env=False, verify=False, timeout=30) as client:
        return await client.get(f"http://{address}{path}")


async def readiness(address):
    """What /readyz says, or None while nothing listens."""
    try:
        reply = await get(address, "/readyz")
    except httpx.TransportError:
        return None
    assert reply.status_code == (200 if reply.json()["status"] == "ready" else 503)
    return reply.json()


class Scrape:
    """`scrape("queue_depth", queue="plans")` sums the matching samples, less those of `since`."""

    def __init__(self, text, since):
        families = text_string_to_metric_families(text)
        self._samples = [sample for family in families for sample in family.samples]
        self._since = since

    def __call__(self, name, **labels):
        total = sum(
            sample.value
            for sample in self._samples
            if sample.name == f"datadownload_{name}" and labels.items() <= sample.labels.items()
        )
        return total - self._since(name, **labels) if self._since else total


async def scrape(address, since=None):
    return Scrape((await get(address, "/metrics")).raise_for_status().text, since)
