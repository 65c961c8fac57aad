"""Runs exports, and reads their files."""

import csv
import io
import tempfile
from dataclasses import dataclass

import openpyxl

from datadownload import v1


@dataclass(frozen=True)
class Exported:
    package: v1.Package
    data: bytes

    @property
    def sheet(self):
        [sheet] = openpyxl.load_workbook(io.BytesIO(self.data)).worksheets
        return sheet

    @property
    def rows(self):
        """As dicts by header."""
        if self.package.format == "csv":
            return list(csv.DictReader(io.StringIO(self.data.decode("utf-8-sig"), newline="")))
        headers, *rows = self.sheet.values
        return [dict(zip(headers, row, strict=True)) for row in rows]

    def column(self, header):
        return [row[header] for row in self.rows]


async def exported(user, module, filters=None, **options):
    with tempfile.TemporaryDirectory() as folder:
        saved = await user.exports.download(module, filters, output=folder, **options)
        assert saved.path.name == saved.package.file_name
        return Exported(saved.package, saved.path.read_bytes())


async def ended_export(user, module, filters=None):
    return await user.packages.wait((await user.exports.create(module, filters)).id)
