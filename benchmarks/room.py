"""300 simulated phones vote at the same moment, on loopback, while the lecturer moves a slider in Chromium.

python benchmarks/room.py

The phones are a process of their own, and poll as the real page does, all the while. The same moves are timed first in
an empty room. Exits with 1 if a vote is lost, the count takes over 2 s, or a move of the slider takes over 200 ms.
"""

import asyncio
import json
import multiprocessing
import random
import re
import statistics
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright
from present import SLIDER_MS, TIMED, chromium

from labkit.present import scene
from labkit.present.room import Room
from labkit.present.server import Classroom
from labkit.present.votes import Votes
from labkit.present.worker import Worker

VOTERS, COUNT_SECONDS, POLL_SECONDS, MOVES = 300, 2, 1.2, 24
ASKED, SHOWN = 0, 2
"""The scene that the room votes on, and the one whose slider moves. A scene that is revealed takes no votes."""


async def request(url, path, cookie="", body=""):
    address = urlsplit(url)
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    head = f"{'POST' if body else 'GET'} {address.path}{path} HTTP/1.1\r\nHost: {address.netloc}\r\nCookie: {cookie}"
    writer.write(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
    with closing(writer):
        return (await reader.read()).decode()


async def poll(url, cookie):
    while True:
        await asyncio.sleep(POLL_SECONDS * random.uniform(0.75, 1.25))
        await request(url, "state", cookie)


async def hall(url, pipe):
    cookies = [re.search(r"voter=[\w-]+", await request(url, ""))[0] for _ in range(VOTERS)]
    polls = asyncio.gather(*(poll(url, cookie) for cookie in cookies))
    pipe.send("seated")
    await asyncio.to_thread(pipe.recv)
    began = time.perf_counter()
    ballots = (json.dumps({"scene": ASKED, "round": 1, "choice": number % 3, "order": 1}) for number in range(VOTERS))
    await asyncio.gather(*(request(url, "vote", *each) for each in zip(cookies, ballots, strict=True)))
    pipe.send(time.perf_counter() - began)
    await polls


def phones(url, pipe):
    asyncio.run(hall(url, pipe))


def main():
    scenes, context = scene.built_in(), multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Room(Votes(scenes, Path(folder, "votes.csv")))) as room,
        closing(Worker()) as worker,
        Classroom(scenes, worker, room=room) as server,
        sync_playwright() as playwright,
    ):
        worker.start()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = chromium(playwright).new_page(viewport={"width": 1920, "height": 1080})
        page.goto(server.url)
        page.click("#join")
        page.select_option("#scenes", index=SHOWN)
        page.evaluate(TIMED, ["#kernel", scenes[SHOWN].kernel])

        def moves(title):
            times = [page.evaluate(TIMED, ["input[name=STRIDE]", move % 8]) for move in range(MOVES)]
            print(f"slider, {title}: median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms")
            return max(times)

        moves("empty room")
        ours, theirs = context.Pipe()
        process = context.Process(target=phones, args=[room.url, theirs], daemon=True)
        process.start()
        ours.recv()
        cpu, began = time.process_time(), time.perf_counter()
        ours.send("vote")
        worst = moves(f"{VOTERS} phones")
        seconds = ours.recv()
        load = (time.process_time() - cpu) / (time.perf_counter() - began)
        process.kill()
        room.votes.save()
        counted = len(room.votes.file.read_text(encoding="utf-8").splitlines()) - 1
    print(f"{counted} of {VOTERS} votes counted in {seconds:.2f} s; the servers used {load:.0%} of a core")
    sys.exit(not (counted == VOTERS and seconds < COUNT_SECONDS and worst < SLIDER_MS))


if __name__ == "__main__":
    main()
