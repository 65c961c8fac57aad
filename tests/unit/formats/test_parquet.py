import io
import subprocess
import sys

import pyarrow.parquet as pq

from datadownload_services.formats import parquet
from datadownload_services.formats.typed_table import Field, FieldType


def test_row_groups_gather_batches_up_to_a_size(monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 8000)
    out = io.BytesIO()
    writer = parquet.ParquetWriter(out, [Field("n", FieldType.INTEGER)])
    for start in range(0, 2500, 100):
        writer.write([list(range(start, start + 100))])
    writer.close()

    file = pq.ParquetFile(out)
    sizes = [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)]
    assert sizes == [1000, 1000, 500]
    assert file.read()["n"].to_pylist() == list(range(2500))


def test_a_package_worker_starts_without_pyarrow():
    program = "import sys, datadownload_services.package.wiring; print('pyarrow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
