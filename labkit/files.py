"""Two operations on files that need more on Windows than one call."""

from __future__ import annotations

import os
import subprocess
import time
import warnings
from pathlib import Path

WINDOWS = os.name == "nt"
PATIENCE_SECONDS = 3
_OWNER_SYSTEM_ADMINISTRATORS = ("*S-1-3-4", "*S-1-5-18", "*S-1-5-32-544")


def replace_file(draft: str | Path, target: Path) -> None:
    """Windows refuses while either file is open, as in a reader or a virus scanner, so there it waits its turn."""
    deadline = time.monotonic() + PATIENCE_SECONDS * WINDOWS
    while True:
        try:
            return os.replace(draft, target)
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
        time.sleep(0.05)


def write_secret(path: Path, text: str) -> None:
    """Make a new file that other users cannot read. Windows ignores the mode, and needs an access list."""
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    if WINDOWS:
        program = Path(os.environ["SYSTEMROOT"], "System32", "icacls.exe")
        grants = [f"{account}:F" for account in _OWNER_SYSTEM_ADMINISTRATORS]
        if subprocess.run([program, path, "/inheritance:r", "/grant:r", *grants], capture_output=True).returncode:
            warnings.warn(f"Other users may be able to read {path}. Keep it on an NTFS disk.", stacklevel=2)
    path.write_text(text, encoding="utf-8")
