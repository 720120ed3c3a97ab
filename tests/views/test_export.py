"""Views as files, and as pages in a real browser."""

import io
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from labkit import KernelError, views
from labkit.errors import Location
from labkit.views.frame import embed, style, svg

HOSTILE = '</script><img src=x onerror="window.hacked=1"> $x$ &amp; 智能'
BOXES, SCORES = [[0, 0, 10, 10], [3, 0, 13, 10], [50, 50, 60, 60]], [0.9, 0.8, 0.7]


def values(tab, mark):
    return sorted(tab.locator(f"[data-{mark}]").evaluate_all(f"all => all.map(each => Number(each.dataset.{mark}))"))


@settings(max_examples=60)
@given(st.text(st.characters(), max_size=300))
def test_any_name_gives_a_well_formed_svg_and_no_markup_in_the_page(tiled, name):
    view = views.compare({f"<b>{name}": tiled})
    ElementTree.fromstring(svg.document(view.picture().poster(), "light").encode())
    assert "<b>" not in view.html and view.html.count("</script>") == 1


@given(st.text(max_size=200), st.integers(60, 900))
def test_wrapped_text_fits_and_loses_nothing(text, room):
    lines = style.wrapped(text, room, 16)
    assert all(style.measure(line, 16) <= room + 1e-6 for line in lines)
    assert "".join("".join(lines).split()) == "".join(views.page.visible(text).split())


def test_the_same_launch_gives_the_same_bytes(tiled):
    assert views.show(tiled).html == views.show(tiled).html


def test_showing_a_view_imports_neither_matplotlib_nor_tensorflow():
    code = "import sys, labkit.views as v; v.machine().html; print({'matplotlib', 'tensorflow'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_the_png_is_what_chromium_makes_of_the_svg(tiled, tab, tmp_path, theme):
    view, choice = views.show(tiled), {"theme": theme, "tab": "memory", "at": {"step": 4}}
    ours = Image.open(view.save(tmp_path / "幻灯片 1.PNG", **choice)).convert("RGB")
    tab.set_viewport_size({"width": ours.width // 2, "height": ours.height // 2})
    tab.goto(view.save(tmp_path / "slide.svg", **choice).as_uri())
    theirs = Image.open(io.BytesIO(tab.screenshot())).convert("RGB")
    other = Image.open(view.save(tmp_path / "other.png", **choice | {"at": {"step": -1}})).convert("RGB")
    ours, theirs, other = (
        np.asarray(each.resize((125, 70), Image.Resampling.BOX), float) for each in (ours, theirs, other)
    )
    assert np.abs(ours - theirs).mean() < min(2, np.abs(other - theirs).mean() * 0.7)


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("view.pdf", {}, "end the name with"),
        ("missing/view.svg", {}, "Cannot write"),
        ("view.svg", {"theme": "blue"}, "'light' or 'dark'"),
        ("view.svg", {"at": {"lane": 1}}, "It has: step, threshold"),
        ("view.html", {"at": {"step": 99}}, "from 0 to 4"),
    ],
)
def test_a_bad_save_is_refused_and_writes_nothing(tmp_path, name, options, words):
    with pytest.raises(views.ViewError, match=words):
        views.nms(None, BOXES, SCORES).save(tmp_path / name, **options)
    assert list(tmp_path.iterdir()) == []


def test_an_exported_page_plays_from_the_keyboard_and_asks_for_nothing(tab, tmp_path):
    address = views.nms(np.zeros((64, 64, 3), np.uint8), BOXES, SCORES).save(tmp_path / "nms.html").as_uri()
    tab.goto(address)
    tab.get_by_role("slider", name="threshold").press("End")
    assert values(tab, "kept") == [0, 1, 2]
    tab.keyboard.press("Tab")  # From the last control to the picture itself.
    for _ in range(9):
        tab.keyboard.press("ArrowUp")
    assert values(tab, "kept") == [0, 2]
    tab.keyboard.press("Home")
    tab.keyboard.press("ArrowRight")
    assert (values(tab, "best"), values(tab, "struck")) == ([0], [1])
    assert "suppresses 1 box" in tab.locator(".spoken").text_content()
    tab.keyboard.press("Space")
    tab.locator("[data-best='2']").wait_for(state="attached")
    assert [each for each in tab.requests if not each.startswith("data:")] == [address]


def test_markup_in_source_names_and_messages_is_shown_as_text(tiled, tab):
    error = KernelError("race", HOSTILE, Location(HOSTILE, 1, HOSTILE))
    shown = [
        views.fault(error),
        views.roofline({HOSTILE[:9]: tiled}),
        views.heatmap([[1]], HOSTILE),
        views.profile(tiled),
    ]
    tab.set_content("".join(view.html for view in shown))  # With no policy to fall back on.
    tab.locator("section").nth(3).wait_for()
    texts = tab.locator("section").all_text_contents()
    assert [texts[0].count(HOSTILE), HOSTILE[:9] in texts[1], HOSTILE in texts[2]] == [3, True, True]
    assert "</script><img" in texts[3]
    assert tab.evaluate("window.hacked") is None and tab.locator("img[src=x]").count() == 0


def test_with_scripts_off_a_still_is_shown(tiled, browser):
    context = browser.new_context(java_script_enabled=False)
    page = context.new_page()
    page.set_content(embed.document("feedback", views.profile(tiled).html, None))
    still = page.get_by_role("img", name="Which lines take the cycles?")
    assert still.bounding_box()["width"] == 1000
    context.close()


def test_text_follows_a_dark_page(tiled, tab):
    tab.set_content(f'<body style="background:#111;color:#eee">{views.traffic(tiled).html}')
    assert tab.locator("[data-figure]").first.evaluate("node => getComputedStyle(node).fill") == "rgb(238, 238, 238)"
