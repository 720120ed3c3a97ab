"""One HTTP download that carries on from where it stopped.

Requests applies the user's own settings: HTTPS_PROXY, HTTP_PROXY, NO_PROXY and REQUESTS_CA_BUNDLE.
"""

import os
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path

import requests
import tenacity

from labkit.data.registry import DataError

CHUNK = 1 << 16  # bytes
PATIENCE = 30  # seconds of silence before a connection counts as lost
FRUITLESS_TRIES = 3  # connections that may fail without bringing anything new
HUGGING_FACE = "https://huggingface.co/"


def download(url: str, partial: Path, most_bytes: int, progress: Callable[[int], None]) -> None:
    """Complete the file `partial`. One longer than `most_bytes` is cut short, for the caller to reject."""
    url, sizes = mirrored(url), {_size(partial)}

    def fruitless(state: tenacity.RetryCallState) -> bool:
        sizes.add(_size(partial))
        return state.attempt_number - (len(sizes) - 1) >= FRUITLESS_TRIES

    retry = tenacity.retry_if_exception_type(requests.RequestException)
    try:
        tenacity.Retrying(retry=retry, stop=fruitless, reraise=True)(_continue, url, partial, most_bytes, progress)
    except requests.RequestException as error:
        raise DataError(f"Cannot download {url}: {_cause(error)}. Run the command again to carry on.") from None


def mirrored(url: str) -> str:
    """A Hugging Face address moved to the mirror that HF_ENDPOINT names."""
    mirror = os.environ.get("HF_ENDPOINT")
    if mirror and url.startswith(HUGGING_FACE):
        return f"{mirror.rstrip('/')}/{url.removeprefix(HUGGING_FACE)}"
    return url


def _continue(url: str, partial: Path, most_bytes: int, progress: Callable[[int], None]) -> None:
    have = _size(partial)
    headers = {"Accept-Encoding": "identity"}  # or the range would count compressed bytes
    if have:
        headers["Range"] = f"bytes={have}-"
    with requests.get(url, headers=headers, stream=True, timeout=PATIENCE) as response:
        if have and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # it was all here already
        response.raise_for_status()
        with partial.open("ab" if response.status_code == HTTPStatus.PARTIAL_CONTENT else "wb") as output:
            for chunk in response.iter_content(CHUNK):
                output.write(chunk)
                progress(output.tell())
                if output.tell() > most_bytes:
                    return


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _cause(error: requests.RequestException) -> str:
    """In plain words. Requests' own messages are long, and may quote a proxy's password."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code} {error.response.reason}"
    if isinstance(error, requests.exceptions.ProxyError):
        return "the proxy did not connect (check HTTPS_PROXY and HTTP_PROXY)"
    if isinstance(error, requests.exceptions.SSLError):
        return "its certificate was not trusted (REQUESTS_CA_BUNDLE can name your network's own)"
    if isinstance(error, requests.Timeout):
        return f"nothing came for {PATIENCE} seconds"
    if isinstance(error, ValueError):
        return "the address, or that of the proxy or mirror, is not one that can be used"
    return "the connection failed (if your network needs a proxy, set HTTPS_PROXY)"
