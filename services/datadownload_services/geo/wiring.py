"""Puts GeoService together."""

from functools import partial

from datadownload.v1 import stubs
from datadownload_services.geo.administration import Administration
from datadownload_services.geo.rpc import GeoRpc
from datadownload_services.geo.store.datasets import Datasets
from datadownload_services.geo.store.divisions import Divisions
from datadownload_services.geo.store.records import Records
from datadownload_services.geo.stored_clips import StoredClips
from datadownload_services.geodatabase.folder import SourceFolder
from datadownload_services.geodatabase.gdal import Gdal
from datadownload_services.runtime.process import Process
from datadownload_services.runtime.rpc.server import Service
from datadownload_services.runtime.work.outbox import Outbox


async def service(process: Process) -> Service:
    settings, peers, mongo = process.settings.geo, process.peers("geo"), await process.mongo()
    folder = SourceFolder(settings.folder)
    gdal = await process.once("gdal", partial(Gdal.find, settings.gdal_dir))
    outbox = await Outbox.open(mongo, "Geo", peers.accounts, process.clock)
    datasets = await Datasets.open(mongo, outbox, process.clock)
    clips = StoredClips(folder, peers.documents, peers.file_requests)
    rpc = GeoRpc(
        datasets=datasets,
        administration=Administration(datasets, clips, folder, gdal, peers.accounts),
        divisions=Divisions(mongo, await mongo.collection("GeoDivision"), outbox),
        records=await Records.open(mongo),
        clips=clips,
    )
    process.sweeps.append(outbox.deliver)
    return Service(stubs.GeoService.DESCRIPTOR, rpc, process.gatekeeper("geo"), [mongo.ping])
