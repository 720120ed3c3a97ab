import os

import numpy as np

from labkit import graph


def test_arrays_come_back_under_any_name():
    arrays = {"a/b:0": np.arange(6, dtype=np.float16).reshape(2, 3), "names": np.array(1.5), "文字": np.zeros(0)}
    graph.DiskCache("test").put("../key", arrays)
    found = graph.DiskCache("test").get("../key")
    assert list(found) == list(arrays)
    for name, array in arrays.items():
        np.testing.assert_array_equal(found[name], array, strict=True)
    assert graph.DiskCache("test").get("other") is None


def test_a_damaged_entry_is_a_miss_and_is_replaced():
    cache = graph.DiskCache("test")
    cache.put("key", {"x": np.arange(100)})
    (entry,) = cache.folder.iterdir()
    good = entry.read_bytes()
    for bad in (b"", good[:-9], good[:400] + bytes([good[400] ^ 1]) + good[401:], good.replace(b"cache 1", b"cache 2")):
        entry.write_bytes(bad)
        assert cache.get("key") is None
    cache.put("key", {"x": np.arange(3)})
    assert cache.get("key")["x"].tolist() == [0, 1, 2]


def test_the_entry_used_longest_ago_goes_first():
    cache = graph.DiskCache("test", limit_bytes=25_000)
    for key in "ab":
        cache.put(key, {"x": np.zeros(10_000, np.uint8)})
    for entry in cache.folder.iterdir():
        os.utime(entry, (1, 1))
    cache.get("a")
    cache.put("c", {"x": np.zeros(10_000, np.uint8)})
    cache.put("too large", {"x": np.zeros(30_000, np.uint8)})
    assert [key for key in ("a", "b", "c", "too large") if cache.get(key)] == ["a", "c"]


def test_a_folder_that_cannot_be_made_only_costs_time(tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    cache = graph.DiskCache("test")
    cache.put("key", {"x": np.zeros(1)})
    assert cache.get("key") is None


def test_keys_tell_similar_content_apart(model):
    zeros = np.zeros(4, np.int16)
    parts = [("ab", "c"), ("a", "bc"), (b"ab", "c"), (zeros,), (zeros.reshape(2, 2),), (zeros.view(np.float16),)]
    assert len({graph.content_key(*each) for each in parts}) == len(parts)
    assert graph.graph_digest(model) != graph.graph_digest(graph.without_weights(model))
