"""The phones' server. It runs no code and knows no names: a voter is a random cookie, and a number in the file.

Phones poll it and keep no connection open, so a dropped connection needs no handling of its own.
"""

from __future__ import annotations

import asyncio
import ipaddress
import json
import secrets
import socket
import sys
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import psutil
import segno
from tornado import httpserver, iostream, netutil, web

from labkit.errors import LabkitError
from labkit.present import pages
from labkit.present.votes import Ballot, Votes

LOOPBACK = "127.0.0.1"
MOST_VOTERS = 5000
MOST_CONNECTIONS = 450
"""Windows can watch 512 sockets at once."""
LARGEST_VOTE_BYTES, LARGEST_HEADER_BYTES = 200, 16_000
IDLE_SECONDS = 10
PRESENT_SECONDS = 10
"""A phone that has asked for something this recently is counted as being in the room."""
PICTURE_COST = 5


@dataclass
class TokenBucket:
    burst: float
    rate: float
    """Tokens a second."""
    spent: float = 0.0
    last_used: float = field(default_factory=time.monotonic)

    def take(self, tokens: float = 1) -> bool:
        now = time.monotonic()
        self.spent, self.last_used = max(self.spent - self.rate * (now - self.last_used), 0), now
        allowed = self.spent + tokens <= self.burst
        self.spent += tokens * allowed
        return allowed


@dataclass
class Voter:
    number: int
    requests: TokenBucket = field(default_factory=lambda: TokenBucket(burst=40, rate=5))


def own_addresses() -> list[str]:
    """The IPv4 addresses at which other devices may reach this computer."""
    up = {name for name, card in psutil.net_if_stats().items() if card.isup}
    found = (each for name, cards in psutil.net_if_addrs().items() if name in up for each in cards)
    addresses = (ipaddress.ip_address(each.address) for each in found if each.family == socket.AF_INET)
    return [str(each) for each in addresses if not (each.is_loopback or each.is_link_local)]


class Room:
    """Serves from a thread of its own, until it is closed. `url` is where a tunnel or a proxy offers it."""

    def __init__(self, votes: Votes, host: str = LOOPBACK, port: int = 0, url: str | None = None) -> None:
        if url and not (url.startswith(("http://", "https://")) and len(url) <= 200):
            raise LabkitError("--room-url must start with http:// or https://, and have at most 200 characters.")
        try:
            self._sockets = netutil.bind_sockets(port, host, socket.AF_INET, backlog=1024)
        except (OSError, UnicodeError) as error:
            raise LabkitError(
                f"The room cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}. "
                f"This computer's addresses are: {', '.join([*own_addresses(), LOOPBACK])}."
            ) from None
        self.host, self.port = self._sockets[0].getsockname()
        shown = next(iter(own_addresses()), LOOPBACK) if self.host == "0.0.0.0" else self.host
        self._code = "".join(secrets.choice("abcdefghjkmnpqrstuvwxyz") for _ in range(7))
        self.url = f"{(url or f'http://{shown}:{self.port}').rstrip('/')}/{self._code}/"
        self.is_local = not url and ipaddress.ip_address(urlsplit(self.url).hostname or "").is_loopback
        self.qr_code = segno.make_qr(self.url, error="m").svg_data_uri(light="white", omitsize=True)
        self.votes = votes
        self.voters: dict[str, Voter] = {}
        # A whole hall may share one address, so each may bring many voters at once.
        self.joins: dict[str | None, TokenBucket] = defaultdict(lambda: TokenBucket(burst=1000, rate=0.2))
        self.page, self.headers = pages.build("phone")
        _allow_open_files(2 * MOST_CONNECTIONS)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve()], daemon=True)
        self._thread.start()

    async def _serve(self) -> None:
        routes: list[Any] = [
            (f"/{self._code}", web.RedirectHandler, {"url": f"{self._code}/", "permanent": False}),
            (f"/{self._code}/(|state|picture|vote)", _Handler),
        ]
        server = _Server(
            web.Application(routes, room=self, log_function=lambda handler: None),  # A log would hold addresses.
            no_keep_alive=True,
            max_body_size=LARGEST_VOTE_BYTES,
            max_header_size=LARGEST_HEADER_BYTES,
            idle_connection_timeout=IDLE_SECONDS,
            body_timeout=IDLE_SECONDS,
        )
        server.add_sockets(self._sockets)
        while not self._closed.is_set():
            await asyncio.sleep(0.1)
        server.stop()
        await server.close_all_connections()

    def phones(self) -> int:
        since = time.monotonic() - PRESENT_SECONDS
        return sum(voter.requests.last_used > since for voter in list(self.voters.values()))

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self.votes.save()


def _allow_open_files(count: int) -> None:
    """macOS starts a program with 256."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:
            with suppress(ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (count, hard))


class _Server(httpserver.HTTPServer):
    """When it is full it drops its oldest connection, so that stalled ones cannot keep the room out."""

    _streams: tuple[iostream.IOStream, ...] = ()

    def handle_stream(self, stream: iostream.IOStream, address: tuple) -> None:
        self._streams = (*(each for each in self._streams if not each.closed()), stream)
        if len(self._streams) > MOST_CONNECTIONS:
            self._streams[0].close()
        super().handle_stream(stream, address)


class _Handler(web.RequestHandler):
    @property
    def room(self) -> Room:
        return self.settings["room"]

    def set_default_headers(self) -> None:
        for name, value in self.room.headers.items():
            self.set_header(name, value)

    def get(self, path: str) -> None:
        voter = self._admitted(may_join=not path, cost=PICTURE_COST if path == "picture" else 1)
        if not path:
            self.write(self.room.page)
        else:
            self.write(self.room.votes.picture() if path == "picture" else self.room.votes.for_phone(voter))

    def post(self, path: str) -> None:
        voter = self._admitted()
        with suppress(ValueError):
            match path, json.loads(self.request.body):
                case "vote", {"scene": int(scene), "round": int(number), "choice": int(choice), "order": int(order)}:
                    counted = self.room.votes.cast(voter, scene, number, Ballot(order, choice))
                    return self.write({"counted": counted, **self.room.votes.for_phone(voter)})
        raise self._refusal(HTTPStatus.BAD_REQUEST, "A vote needs scene, round, choice and order, as whole numbers.")

    def _admitted(self, may_join: bool = False, cost: int = 1) -> int:
        """The voter's number. Opening the page makes a new voter of a browser that has no cookie."""
        voters = self.room.voters
        if (voter := voters.get(self.get_cookie("voter") or "")) is None:
            if not may_join:
                raise self._refusal(HTTPStatus.FORBIDDEN, "Voting needs a cookie. Allow cookies, and reload this page.")
            if len(voters) >= MOST_VOTERS or not self.room.joins[self.request.remote_ip].take():
                raise self._refusal(HTTPStatus.TOO_MANY_REQUESTS, "The room is full.")
            cookie = secrets.token_urlsafe(16)
            voter = voters[cookie] = Voter(len(voters) + 1)
            self.set_cookie("voter", cookie, path="", expires_days=1, httponly=True, samesite="Lax")
        if not voter.requests.take(cost):
            raise self._refusal(HTTPStatus.TOO_MANY_REQUESTS, "This phone is sending too fast. Wait a moment.")
        return voter.number

    def _refusal(self, status: HTTPStatus, reason: str) -> web.Finish:
        self.set_status(status)
        return web.Finish({"error": reason})
