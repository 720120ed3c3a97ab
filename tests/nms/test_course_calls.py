"""Answers that serve only the calls of the textbook's course, and kernel files that come alone."""

import shutil

import pytest

import labkit
from labkit import labs

PLAIN = """
enum Addr { NRAM, SRAM, GDRAM };
HEAD __mlu_func__ void nms_detection(int &found, T *out, Addr dst, T *score, T *box, Addr src, T *work, int bytes,
    T *sram, int cores, int n, int gap, int out_gap, int most, T iou, T least, int method) {
  while (found < most) {
    __bang_max(work, score, n);
    if (work[0] <= least) break;
    int best = ((unsigned short *)work)[1];
    out[found] = work[0];
    for (int side = 0; side < 4; side++) out[found + (side + 1) * out_gap] = box[best + side * gap];
    found++;
    score[best] = 0;
    for (int i = 0; i < n; i++) {
      if (score[i] <= least) continue;
      float shared = 1, mine = 1, its = 1;
      for (T *low = box; low < box + 2 * gap; low += gap) {
        T *high = low + 2 * gap;
        shared *= max(0.f, (float)min(high[i], high[best]) - max(low[i], low[best]));
        mine *= (float)high[i] - low[i];
        its *= (float)high[best] - low[best];
      }
      if (shared > (mine + its - shared) * iou) score[i] = 0;
    }
  }
}"""
IN_HALF, AS_TEMPLATE = (PLAIN.replace("HEAD", head) for head in ("typedef half T;", "template <class T>"))


def check(lab, folder, name, text, **terms):
    (folder / name).write_text(text)
    return labkit.check(lab, folder / name, **terms)


def test_a_header_alone_gets_60_and_is_told_what_70_needs(tmp_path):
    report = check("nms-mlu", tmp_path, "nms_detection.h", IN_HALF)
    assert report.marks == {"textbook": 60, "strict": 0}
    assert "supplied its launcher" in report.notes[0] and "GRAPH_EDIT" in report.notes[0]


def test_a_bug_in_the_courses_own_calls_is_named(tmp_path):
    report = check("nms-mlu", tmp_path, "nms_detection.h", IN_HALF.replace("i < n;", "i <= n;"))
    assert report.score < 60 and "out-of-bounds" in report.tiers[0].advice and "score[i]" in report.tiers[0].advice


@pytest.mark.slow
@pytest.mark.parametrize(("text", "score"), [(IN_HALF, 100), (AS_TEMPLATE, 60)], ids=["half", "template"])
def test_beside_a_launcher_that_asks_for_four_cores(tmp_path, text, score):
    (tmp_path / "nms_detection.h").write_text(text)
    launcher = (labs.find("nms-mlu").files.answers / "c" / "100.py").read_text().replace("nms.mlu", "nms_detection.h")
    assert check("nms-mlu", tmp_path, "answer.py", launcher).score == score


SBC = """
#include "mlu.h"
#include "macro.h"
__mlu_entry__ void SBCKernel(half *from, half *to, int pictures) {
  __nram__ half share[HWC_SPLIT], means[192];
  for (int i = 0; i < 192; i++) means[i] = i % 3 == 0 ? 123.68f : i % 3 == 1 ? 116.78f : 103.94f;
  for (int at = taskId * HWC_SPLIT; at < pictures * DATA_COUNT; at += taskDim * HWC_SPLIT) {
    __memcpy(share, from + at, sizeof share, GDRAM2NRAM);
    __bang_cycle_sub(share, share, means, HWC_SPLIT, 192);
    __memcpy(to + at, share, sizeof share, NRAM2GDRAM);
  }
}"""


@pytest.mark.slow
def test_the_other_two_labs_take_a_kernel_file_too(tmp_path):
    assert check("sbc-mlu", tmp_path, "spilt_sub_concat_kernel.mlu", SBC).score == 60
    shutil.copy(labs.find("bmm-mlu").files.answers / "c" / "bmm.mlu", tmp_path)
    assert labkit.check("bmm-mlu", tmp_path / "bmm.mlu").score == 70


def test_a_file_that_does_not_compile_gets_a_report(tmp_path):
    report = check("nms-mlu", tmp_path, "nms_detection.h", IN_HALF.replace("found++;", "found++"))
    assert report.score == 0 and "found++" in report.tiers[0].advice
