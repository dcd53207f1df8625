import pytest

from pipeline.logs.files import FileReader


@pytest.fixture
def files_read(monkeypatch):
    names, read = set(), FileReader.read

    def watched(reader, files):
        names.update(file.name.rpartition("/")[2].removesuffix(".parquet") for file in files)
        return read(reader, files)

    monkeypatch.setattr(FileReader, "read", watched)
    return names
