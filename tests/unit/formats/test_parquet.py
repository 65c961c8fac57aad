import io

import pyarrow as pa
import pyarrow.parquet as pq

from datadownload_services.formats import parquet


def test_row_groups_gather_batches_up_to_a_size(monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 8000)
    out = io.BytesIO()
    writer = parquet.ParquetWriter(out, pa.schema([("n", pa.int64())]))
    for start in range(0, 2500, 100):
        writer.write([list(range(start, start + 100))])
    writer.close()

    file = pq.ParquetFile(out)
    sizes = [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)]
    assert sizes == [1000, 1000, 500]
    assert file.read()["n"].to_pylist() == list(range(2500))
