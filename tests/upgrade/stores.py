"""The stores of a running stack, through their own clients."""

from collections import Counter
from contextlib import asynccontextmanager

import asyncpg
from minio import Minio
from pymongo import MongoClient

from tests.local.harness import remembered

# Of the user, the databases and the bucket.
_NAME = "datadownload"


class Stores:
    def __init__(self, data_dir):
        self.archive = data_dir / "stores/archive"
        self._data_dir = data_dir

    @property
    def postgres_url(self):
        address, password = self._access("postgres")
        return f"postgresql://{_NAME}:{password}@{address}/{_NAME}?sslmode=disable"

    @asynccontextmanager
    async def postgres(self):
        connection = await asyncpg.connect(self.postgres_url)
        try:
            yield connection
        finally:
            await connection.close()

    async def tables(self):
        """The number of rows in each."""
        async with self.postgres() as database:
            names = await database.fetch("SELECT relname FROM pg_stat_user_tables")
            return {n: await database.fetchval(f'SELECT count(*) FROM "{n}"') for (n,) in names}

    def collections(self):
        """The number of records in each."""
        address, password = self._access("mongodb")
        with MongoClient(address, username=_NAME, password=password, directConnection=True) as db:
            return {n: db[_NAME][n].count_documents({}) for n in db[_NAME].list_collection_names()}

    def prefixes(self):
        """The number of objects under each."""
        address, password = self._access("minio")
        # The first release had a constant key.
        key = remembered(self._data_dir)["credentials"].get("minio-access-key", _NAME)
        objects = Minio(address, key, password, secure=False).list_objects(_NAME, recursive=True)
        return Counter(each.object_name.partition("/")[0] for each in objects)

    def archive_files(self):
        files = (path for path in self.archive.rglob("*") if path.is_file())
        return {str(file.relative_to(self.archive)): file.read_bytes() for file in files}

    def _access(self, store):
        state = remembered(self._data_dir)
        return f"127.0.0.1:{state['ports'][store]}", state["credentials"][store]
