import io
import random
import tarfile
import time
import zipfile
from email.utils import formatdate

import pytest
from typer.testing import CliRunner

from labkit import data
from labkit.cli.data import app
from labkit.data.download import CHUNK, mirrored

CONTENT = random.Random(0).randbytes(5 * CHUNK + 17)


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def leave(folder, name, content):
    (folder / "toy").mkdir(parents=True, exist_ok=True)
    (folder / "toy" / name).write_bytes(content)


def tar_of(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def zip_of(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_a_fetch_reports_progress_and_is_not_repeated(publish, server, folder):
    dataset, progress = publish(CONTENT), []
    data.fetch(dataset, progress.append)
    data.fetch(dataset)
    assert files_in(folder) == {"model.bin": CONTENT}
    assert progress == sorted(progress)
    assert 0 < progress[0] < progress[-1] == len(CONTENT)
    assert len(server.requests) == 1
    assert data.require("toy") == [folder / "toy"]


def test_a_connection_that_keeps_breaking_is_resumed(publish, server, folder):
    server.breaks_at = [CHUNK * count for count in range(1, 5)]
    data.fetch(publish(CONTENT))
    assert [wanted for _, wanted in server.requests] == [None, *(f"bytes={CHUNK * count}-" for count in range(1, 5))]
    assert files_in(folder) == {"model.bin": CONTENT}


def test_a_second_run_carries_on_where_the_first_gave_up(publish, server, folder):
    dataset = publish(CONTENT)
    server.breaks_at = [CHUNK] * 4
    with pytest.raises(data.DataError, match="Run the command again"):
        data.fetch(dataset)
    assert data.missing_files(dataset)
    data.fetch(dataset)
    assert server.requests[-1] == ("/toy", f"bytes={CHUNK}-")
    assert files_in(folder) == {"model.bin": CONTENT}


@pytest.mark.parametrize("honours_ranges", [True, False])
@pytest.mark.parametrize("left", [CONTENT[:99], CONTENT, b"rubbish", CONTENT * 2], ids=["part", "all", "bad", "long"])
def test_whatever_an_earlier_run_left(publish, server, folder, left, honours_ranges):
    server.honours_ranges = honours_ranges
    leave(folder, "model.bin.part", left)
    data.fetch(publish(CONTENT))
    assert files_in(folder) == {"model.bin": CONTENT}


@pytest.mark.parametrize(
    "served", [b"<html>Sign in</html>", CONTENT[::-1], CONTENT + b"!"], ids=["page", "bad", "long"]
)
@pytest.mark.parametrize("member", [None, "model.bin"])
def test_the_wrong_content_is_discarded(publish, folder, served, member):
    with pytest.raises(data.DataError, match="did not give the expected"):
        data.fetch(publish(CONTENT, served=served, member=member))
    assert files_in(folder) == {}


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_server_is_left_alone_for_as_long_as_it_asks(publish, server, folder, status):
    server.refusals = [(status, "7"), (status, formatdate(time.time() + 100, usegmt=True))]
    data.fetch(publish(CONTENT))
    assert server.pauses == [7, pytest.approx(100, abs=30)]
    assert files_in(folder) == {"model.bin": CONTENT}


def test_the_pauses_grow_if_the_server_names_none_and_a_long_one_is_not_sat_out(publish, server):
    server.refusals = [(500, "soon")] * 3 + [(429, "3600")]
    with pytest.raises(data.DataError, match=r"answered 500(?s:.*)mirror/toy.* a wait of 3600 seconds"):
        data.fetch(publish(CONTENT))
    assert server.pauses == [1, 2]


@pytest.mark.parametrize("member", [None, "net.pb"])
@pytest.mark.parametrize("first", [None, b"<html>This domain is for sale</html>"], ids=["gone", "wrong"])
def test_the_next_address_is_tried(publish, server, folder, first, member):
    dataset = publish(CONTENT, member=member)
    server.files = {"/toy": first, "/mirror/toy": CONTENT}
    data.fetch(dataset)
    assert [path for path, _ in server.requests] == ["/toy", "/mirror/toy"]
    assert files_in(folder) == {"model.bin": CONTENT}


def test_a_file_that_differs_is_kept_under_another_name(publish, folder):
    dataset = publish(CONTENT)
    leave(folder, "model.bin", b"mine")
    leave(folder, "model.bin.old1", b"mine too")
    with pytest.raises(data.DataError, match="labkit data fetch toy"):
        data.read_verified("toy", folder / "toy" / "model.bin")
    assert data.fetch(dataset) == [folder / "toy" / "model.bin.old2"]
    assert files_in(folder) == {"model.bin": CONTENT, "model.bin.old1": b"mine too", "model.bin.old2": b"mine"}
    assert data.read_verified("toy", folder / "toy" / "model.bin") == CONTENT


@pytest.mark.parametrize("pack", [tar_of, zip_of])
def test_only_the_wanted_file_leaves_an_archive(publish, folder, tmp_path, pack):
    archive = pack({"../../stray.txt": b"stray", "README": b"read me", "release/net.pb": CONTENT})
    data.fetch(publish(CONTENT, served=archive, member="net.pb"))
    assert set(files_in(tmp_path)) == {"model.bin", "registry.toml"}
    assert files_in(folder) == {"model.bin": CONTENT}


@pytest.mark.parametrize(
    "archive",
    [tar_of({"other": CONTENT}), zip_of({"net.pb": CONTENT * 3}), tar_of({"net.pb": CONTENT})[:CHUNK]],
    ids=["absent", "too large", "cut short"],
)
def test_an_archive_without_the_right_file(publish, folder, archive):
    with pytest.raises(data.DataError, match="did not give the expected"):
        data.fetch(publish(CONTENT, served=archive, member="net.pb"))
    assert files_in(folder) == {}


def test_the_users_proxy_is_used(publish, server, folder, monkeypatch):
    dataset = publish(CONTENT)
    server.files = {f"{server.url}/toy": CONTENT}  # only a proxy is asked for the whole address
    monkeypatch.delenv("no_proxy")
    monkeypatch.setenv("http_proxy", server.url)
    data.fetch(dataset)
    assert files_in(folder) == {"model.bin": CONTENT}


def test_hf_endpoint_moves_hugging_face_addresses_only(server, monkeypatch):
    address = "https://huggingface.co/owner/model/resolve/main/config.json"
    assert mirrored(address) == address
    monkeypatch.setenv("HF_ENDPOINT", f"{server.url}/mirror/")
    assert mirrored(address) == f"{server.url}/mirror/owner/model/resolve/main/config.json"
    assert mirrored(f"{server.url}/toy") == f"{server.url}/toy"


def test_a_data_folder_that_cannot_be_written(publish, folder):
    folder.write_text("a file")
    with pytest.raises(data.DataError, match=r"Cannot write.*LABKIT_DATA"):
        data.fetch(publish(CONTENT))


def test_the_commands(publish):
    publish(CONTENT)
    publish(CONTENT, "spare", used=False)

    def states():
        lines = CliRunner().invoke(app, ["list"]).output.splitlines()
        return [line.split("kB")[1].strip() for line in lines if "kB" in line]

    assert states() == ["not fetched", "not fetched"]
    assert "Licence: CC0" in CliRunner().invoke(app, ["fetch"]).output
    assert states() == ["here", "not fetched"]
    assert CliRunner().invoke(app, ["fetch", "Spare"]).exit_code == 0
    assert states() == ["here", "here"]
    assert "The names are: toy, spare" in str(CliRunner().invoke(app, ["fetch", "tyo"]).exception)


def test_one_dead_address_does_not_stop_the_rest(publish, server, folder):
    publish(CONTENT, "gone")
    publish(CONTENT)
    del server.files["/gone"]
    assert "the server answered 404" in str(CliRunner().invoke(app, ["fetch"]).exception)
    assert (folder / "toy" / "model.bin").read_bytes() == CONTENT
