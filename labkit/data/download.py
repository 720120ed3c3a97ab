"""One HTTP download that carries on from where it stopped.

Requests applies the user's own settings: HTTPS_PROXY, HTTP_PROXY, NO_PROXY and REQUESTS_CA_BUNDLE.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

import requests
import tenacity
import urllib3

from labkit.data.registry import DataError

CHUNK = 1 << 16  # bytes
PATIENCE = 30  # seconds of silence before a connection counts as lost
FRUITLESS_TRIES = 3  # connections that may fail without bringing anything new
FIRST_PAUSE = 1.0  # seconds after a fruitless try; it doubles with each
LONGEST_PAUSE = 300  # seconds for which a server may ask to be left alone
HUGGING_FACE = "https://huggingface.co/"


def download(url: str, partial: Path, most_bytes: int, progress: Callable[[int], None]) -> None:
    """Complete the file `partial`. One longer than `most_bytes` is cut short, for the caller to reject."""
    url, sizes = mirrored(url), {_size(partial)}

    def fruitless(state: tenacity.RetryCallState) -> int:
        sizes.add(_size(partial))
        return state.attempt_number - (len(sizes) - 1)

    def pause(state: tenacity.RetryCallState) -> float:
        return _asked_pause(state.outcome and state.outcome.exception()) or FIRST_PAUSE * (2 ** fruitless(state) // 2)

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_may_pass),
        stop=lambda state: fruitless(state) >= FRUITLESS_TRIES,
        wait=pause,
        reraise=True,
    )
    try:
        retrying(_continue, url, partial, most_bytes, progress)
    except requests.RequestException as error:
        raise DataError(f"Cannot download {url}: {_cause(error)}. Run the command again to carry on.") from None


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        status = error.response.status_code
        return (status in (408, 429) or status >= 500) and _asked_pause(error) <= LONGEST_PAUSE
    return isinstance(error, requests.RequestException)


def _asked_pause(error: object) -> float:
    """The seconds that the server's Retry-After names, as a number or as a date."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        with suppress(urllib3.exceptions.InvalidHeader):
            return urllib3.Retry().parse_retry_after(error.response.headers.get("Retry-After", "0"))
    return 0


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
        wait = f", and asks for a wait of {pause:.0f} seconds" if (pause := _asked_pause(error)) else ""
        return f"the server answered {error.response.status_code} {error.response.reason}{wait}"
    if isinstance(error, requests.exceptions.ProxyError):
        return "the proxy did not connect (check HTTPS_PROXY and HTTP_PROXY)"
    if isinstance(error, requests.exceptions.SSLError):
        return "its certificate was not trusted (REQUESTS_CA_BUNDLE can name your network's own)"
    if isinstance(error, requests.Timeout):
        return f"nothing came for {PATIENCE} seconds"
    if isinstance(error, ValueError):
        return "the address, or that of the proxy or mirror, is not one that can be used"
    return "the connection failed (if your network needs a proxy, set HTTPS_PROXY)"
