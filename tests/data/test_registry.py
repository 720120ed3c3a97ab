import hashlib
import re

import pytest

from labkit import data
from labkit.data.registry import read_registry


def test_every_file_has_a_secure_address_a_checksum_and_a_place_of_its_own():
    files = [file for dataset in data.datasets() for file in dataset.files]
    assert len({file.path for file in files}) == len(files) > 400
    secure = ("https://", "http://images.cocodataset.org/")  # COCO gives no https address; the checksums guard it
    assert all(file.url.startswith(secure) and re.fullmatch("[0-9a-f]{64}", file.sha256) for file in files)
    assert all(file.mirrors and file.mirrors[0].startswith("https://") for file in files)


@pytest.mark.parametrize("name", ["east", "icdar2015"])
def test_the_registry_describes_the_real_files(real_data, name):
    for file in data.find(name).files:
        content = (real_data / file.path).read_bytes()
        assert (len(content), hashlib.sha256(content).hexdigest()) == (file.size, file.sha256)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("version = 2", "format 2.*Upgrade"),
        ("version = ", "not a valid registry"),
        ("version = 1\n[datasets.toy]", "lacks the key"),
        ("version = 1\n[datasets.toy]\nfolder = 'toy'\nfiles = [{path = '../../x'}]", "out of the data folder"),
    ],
)
def test_a_bad_registry_is_refused(tmp_path, text, cause):
    (tmp_path / "registry.toml").write_text(text)
    with pytest.raises(data.DataError, match=cause):
        read_registry(tmp_path / "registry.toml")
