import pytest

from bayesfin.data.reading import read_table


@pytest.fixture
def read(tmp_path):
    """Write text or bytes to a file and read it."""

    def read(content, *args, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, *args, **options)

    return read
