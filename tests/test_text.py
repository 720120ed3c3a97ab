"""Bytes into text, for the short files that say little about their encoding."""

import pytest

from labkit.text import decode

CHINESE = [
    "张三",
    "王芳.ipynb",
    "学号,姓名\n1,李玥\n",
    "id,name\n7,吴昊\n",
    "x = 1\n" * 900 + "# 平均值\n" + "y = 2\n" * 99,
]
WESTERN = ["Müller", "id;name\n1;José Núñez\n", "Renée Groß.ipynb", "x = 1\n" * 900 + "# déjà vu\n"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [(text, encoding) for text in CHINESE for encoding in ("gbk", "utf-8", "utf-16", "utf-32")]
    + [(text, encoding) for text in WESTERN for encoding in ("cp1252", "utf-8", "utf-8-sig")]
    + [(text, "utf-8") for text in ("", "😀→∑█▓" * 9, "{}[]<>|~^&$" * 9, "# coding: gbk\n# 平均值\n")]
    + [("学号,name\n2027001,张三\n", "utf-16-le"), ("id,name\n1,Zoë\n", "utf-16-be")],
    ids=lambda value: ascii(value[:12]),
)
def test_text_is_read_as_it_was_written(text, encoding):
    assert decode(text.encode(encoding)) == text


def test_any_bytes_give_some_text():
    assert decode(bytes(range(256)) + b"x").endswith("x")
