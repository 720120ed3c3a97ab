"""Where labkit keeps its files."""

import os
import subprocess
import sys


def test_a_relative_folder_stays_put_when_the_working_folder_changes(tmp_path):
    program = "import os; from labkit import paths; os.chdir('..'); print(paths.cache_dir()); print(paths.data_dir())"
    environment = {**os.environ, "LABKIT_CACHE": "cache", "LABKIT_DATA": "data"}
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True)
    assert printed.splitlines() == [str(tmp_path.resolve() / name) for name in ("cache", "data")]
