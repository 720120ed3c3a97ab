"""The projector's page and the phones'. Each is one file that holds no secret and no scene, and loads nothing else."""

from __future__ import annotations

import base64
import hashlib
import json
from pathlib import Path
from typing import Literal

from labkit.views.frame import embed


def build(name: Literal["projector", "phone"]) -> tuple[bytes, dict[str, str]]:
    """The page, and the headers that every reply of its server carries."""

    def read(*files: str) -> str:
        return "".join(Path(__file__).with_name(file).read_text(encoding="utf-8") for file in files)

    markup, sheet = read(f"{name}.html"), read("common.css", f"{name}.css")
    script = f"const VIEW = {json.dumps(embed.TAG)};\n{read('common.js', f'{name}.js')}"
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    headers = {
        "Content-Security-Policy": (
            "default-src 'none'; connect-src 'self'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'; "
            f"script-src {embed.SCRIPT_SOURCE} 'sha256-{digest}'"
        ),
        "Cache-Control": "no-store",
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
    }
    return f"{markup}<style>{sheet}</style><script>{embed.PLAYER}</script><script>{script}</script>".encode(), headers
