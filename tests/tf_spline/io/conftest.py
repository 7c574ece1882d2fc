import pytest

from tf_spline.io import read_shape


@pytest.fixture
def read(tmp_path):
    def write_and_read(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_shape(tmp_path / name)

    return write_and_read
