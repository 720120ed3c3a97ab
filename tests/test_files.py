"""Windows is acted here by stand-ins for its calls."""

import os
import subprocess

import pytest

from labkit import files


@pytest.mark.parametrize(("windows", "refusals", "works"), [(True, 3, True), (True, 10**6, False), (False, 1, False)])
def test_only_windows_waits_for_an_open_file_and_not_for_ever(tmp_path, monkeypatch, windows, refusals, works):
    replace, tries = os.replace, iter(range(refusals, -1, -1))

    def open_at_first(draft, target):
        if next(tries):
            raise PermissionError
        replace(draft, target)

    draft, target = tmp_path / "draft", tmp_path / "target"
    draft.write_text("new")
    target.write_text("old")
    monkeypatch.setattr(os, "replace", open_at_first)
    monkeypatch.setattr(files, "WINDOWS", windows)
    if works:
        files.replace_file(draft, target)
    else:
        monkeypatch.setattr(files, "PATIENCE_SECONDS", 0.2)
        with pytest.raises(PermissionError):
            files.replace_file(draft, target)
    assert target.read_text() == ("new" if works else "old")


def test_a_secret_gets_its_access_list_before_its_text_and_a_failure_is_reported(tmp_path, monkeypatch):
    secret, seen = tmp_path / "secret", []

    def icacls(command, **options):
        seen.append((command[1:3], secret.read_text()))
        return subprocess.CompletedProcess(command, 1)

    monkeypatch.setenv("SYSTEMROOT", str(tmp_path))
    monkeypatch.setattr(files, "WINDOWS", True)
    monkeypatch.setattr(subprocess, "run", icacls)
    with pytest.warns(UserWarning, match="Other users"):
        files.write_secret(secret, "seed")
    assert seen == [([secret, "/inheritance:r"], "")] and secret.read_text() == "seed"
    with pytest.raises(FileExistsError):
        files.write_secret(secret, "another")
