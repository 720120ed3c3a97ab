"""How soon ``labkit present`` has a new picture on the page, in Chromium, after an edit and after a slider moves.

python benchmarks/present.py

Each time runs from the key press or the slider's event to the first frame painted with the new picture. Every
position of every slider is visited, and nothing is cached. CPU time adds up all processes, and suffers less from a
busy machine. Exits with 1 if an edit takes over 1 s, or a slider over 200 ms.
"""

import shutil
import statistics
import sys
import threading
from contextlib import closing, suppress

import psutil
from playwright.sync_api import sync_playwright

from labkit.present import scene
from labkit.present.server import Classroom
from labkit.present.worker import Worker

EDIT_MS, SLIDER_MS = 1000, 200
TIMED = """async ([selector, value]) => {
  const input = document.querySelector(selector);
  const runs = { attributeFilter: ["data-runs"] };
  const drawn = new Promise((done) => new MutationObserver(done).observe(document.body, runs));
  const began = performance.now();
  input.value = value;
  input.dispatchEvent(new Event("input"));
  if (input.id) input.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", shiftKey: true, bubbles: true }));
  await drawn;
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const error = document.getElementById("error").textContent;
  if (error) throw Error(error);
  return performance.now() - began;
}"""


def cpu_seconds():
    """Of the server, its worker and the browser together."""
    total = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:2])
    return total


def chromium(playwright):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome", "chrome"))), None)
    if program is None:
        sys.exit("This needs Chromium on PATH.")
    return playwright.chromium.launch(executable_path=program)


def main():
    scenes, good = scene.built_in(), True
    with closing(Worker()) as worker, Classroom(scenes, worker) as server, sync_playwright() as playwright:
        worker.start()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = chromium(playwright).new_page(viewport={"width": 1920, "height": 1080})
        page.goto(server.url)
        print(f"{'scene':<26}{'edit, worst':>12}{'slider, median':>16}{'slider, worst':>15}{'its mean CPU':>14}")
        for number, each in enumerate(scenes):
            page.select_option("#scenes", index=number)
            edits = [page.evaluate(TIMED, ["#kernel", "\n" * lines + each.kernel]) for lines in (1, 2, 3)]
            before = cpu_seconds()
            moves = [
                page.evaluate(TIMED, [f"input[name={name}]", position])
                for name, slider in each.sliders.items()
                for position in (*range(len(slider.values)), slider.values.index(slider.start))
            ]
            cpu = 1000 * (cpu_seconds() - before) / len(moves)
            sliders = f"{statistics.median(moves):>13.0f} ms{max(moves):>12.0f} ms{cpu:>11.0f} ms"
            print(f"{each.title:<26}{max(edits):>9.0f} ms{sliders}")
            good &= max(edits) < EDIT_MS and max(moves) < SLIDER_MS
    sys.exit(not good)


if __name__ == "__main__":
    main()
