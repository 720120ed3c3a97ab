import subprocess
import sys

import pytest

from labkit import CompileError


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("x = max(1\uff0c2)", "type , in"),
        ("x = max\uff081, 2)", r"type \( in"),
        ("x = out\u30100]", r"type \[ in"),
        ("x = np\u3002pi", r"type \. in"),
        ("x =\u30001", "wide space"),
        ("print(\u201cx\u201d)", 'type " in'),
    ],
)
def test_full_width_punctuation_gets_a_hint(define, line, wanted):
    with pytest.raises(CompileError, match=wanted):
        _ = define(f"@bang.kernel\ndef k(out):\n    {line}").k


def test_chinese_comments_text_and_names_are_fine(define):
    assert define("\u5927\u5c0f = '\uff0c'  # \u6ce8\u91ca\uff1a\u3002")["\u5927\u5c0f"] == "\uff0c"


def test_a_notebook_adds_the_hint_to_pythons_own_error():
    script = (
        "from IPython.core.interactiveshell import InteractiveShell\n"
        "for cell in 'import labkit', 'x = (', 'x = max(1\\uff0c2)':\n"
        "    InteractiveShell.instance().run_cell(cell)"
    )
    run = subprocess.run(
        [sys.executable, "-X", "utf8", "-c", script], capture_output=True, encoding="utf-8", check=True
    )
    assert run.stdout.count("input method") == 1
