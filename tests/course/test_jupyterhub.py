"""The shipped configuration under a real JupyterHub on loopback, with three Unix users that last for the test."""

import importlib.util
import os
import secrets
import shutil
import socket
import sqlite3
import subprocess
import sys
import sysconfig
import tempfile
import time
import zipfile
from contextlib import ExitStack, closing
from pathlib import Path

import nbformat
import pytest
from nbformat import v4

import labkit
from labkit.course.bundle import write_bundle
from labkit.course.cells import grade_id, is_answer
from labkit.course.folder import create_course
from labkit.course.intake.roster import Student, enrol
from labkit.course.release import release
from labkit.paths import course_files

LAB, QUESTION = "energy", "why"
PATIENCE_SECONDS = 240
PYTHON = "/usr/bin/python{}.{}".format(*sys.version_info)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not os.environ.get("LABKIT_TEST_HUB"), reason="adds Unix users: set LABKIT_TEST_HUB=1, as root"),
    pytest.mark.skipif(
        not (
            importlib.util.find_spec("jupyterhub") and shutil.which("configurable-http-proxy") and shutil.which(PYTHON)
        ),
        reason=f"needs jupyterhub, configurable-http-proxy and {PYTHON}",
    ),
]


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


class Hub:
    def __init__(self, stack):
        self.stack = stack
        self.root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="labkit-hub-")))
        self.root.chmod(0o755)
        self.group, self.password = f"lk{secrets.token_hex(3)}", secrets.token_hex(16)
        self.users = [f"{self.group}{name}" for name in ("teacher", "student01", "student02")]
        self.teacher, self.course = self.users[0], self.root / self.users[0] / "my-course"
        self.exchange = self.root / "exchange"
        self.exchange.mkdir()
        self.exchange.chmod(0o1777)
        subprocess.run(["groupadd", self.group], check=True)
        stack.callback(subprocess.run, ["groupdel", self.group], check=True)
        for user in self.users:
            groups = [] if user == self.teacher else ["-G", self.group]
            subprocess.run(["useradd", "-m", "-d", self.root / user, *groups, user], check=True)
            stack.callback(subprocess.run, ["userdel", "-f", user], check=True)
            subprocess.run(["chpasswd"], input=f"{user}:{self.password}", text=True, check=True)
            (self.root / user).chmod(0o700)

    def environment(self, name):
        """It borrows the test's own libraries. Returns the folder into which labkit goes."""
        folder = self.root / name
        subprocess.run([PYTHON, "-m", "venv", "--without-pip", folder], check=True)
        [packages] = folder.glob("lib/*/site-packages")
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        (folder / "share").symlink_to(Path(sys.prefix, "share"))
        shutil.copytree(Path(sys.prefix, "etc"), folder / "etc")
        shared = (course_files("grading") / "jupyterhub/nbgrader_config.py").read_text()
        (folder / "etc/jupyter/nbgrader_config.py").write_text(shared.replace("/srv/nbgrader", str(self.root)))
        for program, module in {"jupyterhub-singleuser": "jupyterhub.singleuser", "alembic": "alembic"}.items():
            (folder / "bin" / program).write_text(f'#!/bin/sh\nexec {folder}/bin/python -m {module} "$@"\n')
            (folder / "bin" / program).chmod(0o755)
        return packages

    def run(self, user, *command):
        home = self.root / user
        options = {"user": user, "group": user, "extra_groups": [], "cwd": home, "text": True, "capture_output": True}
        return subprocess.run(command, env={"HOME": str(home), "PATH": os.defpath}, **options)

    def labkit(self, verb, *words):
        done = self.run(
            self.teacher, self.root / "instructor/bin/python", "-m", "labkit", "course", verb, self.course, *words
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self):
        text = (course_files("grading") / "jupyterhub/jupyterhub_config.py").read_text()
        with ExitStack() as held:
            ports = [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(3)]
        changes = {'"instructor"': repr(self.teacher), '"students"': repr(self.group), "/opt/labkit": str(self.root)}
        changes |= {f':{old}"': f':{new}"' for old, new in zip((8000, 8081, 8001), ports, strict=True)}
        for old, new in changes.items():
            text = text.replace(old, new)
        (folder := self.root / "hub").mkdir(mode=0o700)
        (folder / "jupyterhub_config.py").write_text(text)
        command = [self.root / "students/bin/python", "-m", "jupyterhub"]
        hub = self.stack.enter_context(subprocess.Popen(command, cwd=folder, env={"PATH": os.environ["PATH"]}))
        self.stack.callback(hub.terminate)
        self.url = f"http://127.0.0.1:{ports[0]}"

        def listens(port):
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_for(lambda: all(map(listens, ports)))

    def log_in(self, browser, user):
        tab = browser.new_page(viewport={"width": 1280, "height": 1000})
        tab.set_default_timeout(PATIENCE_SECONDS * 1000)
        wait_for(lambda: tab.goto(f"{self.url}/hub/login").ok)
        tab.fill("#username_input", user)
        tab.fill("#password_input", self.password)
        tab.click("#login_submit")
        return tab


@pytest.fixture
def hub():
    with ExitStack() as stack:
        hub = Hub(stack)
        packages, checkout = hub.environment("instructor"), Path(labkit.__file__).parents[1]
        for name in ("labkit", "labs", "solutions", "grading", "datasets"):
            shutil.copytree(checkout / name, packages / name)
        lab_settings = '{"LabApp": {"expose_app_in_browser": true, "news_url": null, "extension_manager": "readonly", '
        lab_settings += '"check_for_updates_class": "jupyterlab.NeverCheckForUpdate"}}'
        course = create_course(hub.course, [LAB])
        notebook = nbformat.read(source := hub.course / f"source/{LAB}/{LAB}.ipynb", as_version=4)
        written = {"grade": True, "solution": True, "locked": False, "grade_id": QUESTION, "points": 5}
        notebook.cells.append(v4.new_markdown_cell("Because.", metadata={"nbgrader": written | {"schema_version": 3}}))
        nbformat.write(notebook, source)
        enrol(course, [Student(user) for user in hub.users[1:]])
        release(course, LAB)
        write_bundle(course, hub.course.with_name("students.zip"))
        subprocess.run(["chown", "-hR", hub.teacher, hub.root / "instructor", hub.root / hub.teacher], check=True)
        (hub.root / "instructor").chmod(0o700)
        with zipfile.ZipFile(hub.course.with_name("students.zip")) as bundle:
            [wheel] = (name for name in bundle.namelist() if name.endswith(".whl"))
            zipfile.ZipFile(bundle.open(wheel)).extractall(hub.environment("students"))
        (hub.root / "students/etc/jupyter/jupyter_server_config.json").write_text(lab_settings)
        hub.start()
        yield hub


def test_a_lab_from_release_to_feedback(hub, page, tmp_path):
    teacher, first, second = hub.users
    browser = page.context.browser
    formgrader, pages = hub.log_in(browser, teacher), f"{hub.url}/user/{teacher}/formgrader"
    formgrader.wait_for_url(f"{pages}/manage_assignments")

    def press(place, button):
        formgrader.goto(f"{pages}/{place}")
        formgrader.click(f"td.{button} a", timeout=60_000)
        outcome = formgrader.wait_for_selector("#success-modal, #error-modal")
        assert outcome.get_attribute("id") == "success-modal", outcome.inner_text()

    def run(tab, command, **arguments):
        tab.evaluate("([c, a]) => { window.jupyterapp.commands.execute(c, a); }", [command, arguments])

    press("manage_assignments", "release")
    model = nbformat.read(hub.course / f"source/{LAB}/{LAB}.ipynb", as_version=4).cells
    typed = {grade_id(cell): cell.source for cell in model if is_answer(cell) and cell.cell_type == "code"}
    tabs = {}
    for user, answers in ((first, typed), (second, {})):
        tab = tabs[user] = hub.log_in(browser, user)
        tab.wait_for_selector(".jp-Launcher")
        run(tab, "nbgrader:open-assignment-list")
        tab.click("#released_assignments_list button:text-is('Fetch')")
        tab.wait_for_selector("#fetched_assignments_list button:text-is('Submit')")
        run(tab, "docmanager:open", path=f"{LAB}/{LAB}.ipynb")
        tab.wait_for_selector(".jp-Notebook h1")
        tab.evaluate(
            """typed => { for (const cell of window.jupyterapp.shell.currentWidget.model.cells) {
                const text = typed[cell.getMetadata("nbgrader")?.grade_id];
                if (text) cell.sharedModel.setSource(text);
            } }""",
            answers | {QUESTION: f"The words of {user}."},
        )
        tab.click(".jp-NotebookPanel [data-command='docmanager:save']")
        wait_for(lambda user=user: user in (hub.root / user / LAB / f"{LAB}.ipynb").read_text(encoding="utf-8"))
        tab.click(".lm-TabBar-tabLabel:text-is('Assignments')")
        tab.click("#fetched_assignments_list button:text-is('Submit')")
        tab.wait_for_selector("#submitted_assignments_list button:text-is('Fetch Feedback')")

    press("manage_assignments", "collect")
    press(f"manage_submissions/{LAB}", "autograde")
    assert "1 with 100" in hub.labkit("grade", "--jobs", "1")
    with closing(sqlite3.connect(f"file:{hub.course}/gradebook.db?mode=ro", uri=True)) as gradebook:
        query = "SELECT n.id FROM submitted_notebook n JOIN submitted_assignment a ON a.id = n.assignment_id"
        [[marked]] = gradebook.execute(f"{query} WHERE a.student_id = ?", [first])
    formgrader.goto(f"{pages}/submissions/{marked}/")
    formgrader.wait_for_selector("input#labkit-mark[placeholder='100']")
    with formgrader.expect_response(lambda response: response.request.method == "PUT") as saved:
        formgrader.fill(f"input#{QUESTION}", "4")
        formgrader.press(f"input#{QUESTION}", "Tab")
    assert saved.value.ok
    formgrader.screenshot(path=tmp_path / "formgrader.png")
    press("manage_assignments", "generate-feedback")
    press("manage_assignments", "release-feedback")
    for user, words in ((first, "your total is 104"), (second, "0 / 100")):
        tabs[user].click("#submitted_assignments_list button:text-is('Fetch Feedback')")
        tabs[user].wait_for_selector("#submitted_assignments_list :text('view feedback')")
        tabs[user].screenshot(path=tmp_path / f"{user}.png")
        [fetched] = (hub.root / user).glob(f"{LAB}/feedback/*/{LAB}.html")
        page.goto(fetched.as_uri())
        assert words in page.inner_text("body") and f"The words of {user}." in page.inner_text("body")

    # Whatever a student can read holds neither the seed, a solution nor the other's work.
    seed = (hub.course / "secret-seed.txt").read_text().strip()
    released = nbformat.read(hub.course / f"release/{LAB}/{LAB}.ipynb", as_version=4).cells
    lines = {line for text in typed.values() for line in text.splitlines() if "SOLUTION" not in line}
    solution = max(lines - {line for cell in released for line in cell.source.splitlines()}, key=len).strip()
    for text, holder in ((seed, teacher), (solution, teacher), (f"The words of {first}", first)):
        search = ["grep", "-rlF", "-e", text, "-e", text.replace('"', '\\"'), hub.root]
        assert hub.run(holder, *search).stdout and not hub.run(second, *search).stdout
    for address in (f"{pages}/manage_assignments", f"{hub.url}/user/{first}/files/{LAB}/{LAB}.ipynb"):
        assert tabs[second].goto(address).status in (403, 404)
