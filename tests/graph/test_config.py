import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit.graph import QuantisationConfig, QuantisationError

WHOLE = """
[preprocess]
mean = 123.68, 116.78, 103.94
std = 2.0
color_mode = bgr
crop = 672, 1280
calibration = default_preprocess_cali

[config]
activation_quantization_alg = threshold_search
weight_quantization_alg = naive
quantization_type = int16
int_op_list = Conv, FC, LRN
channel_quantization = True
use_convfirst = False
device_mode = origin
debug = False

[model]
input_tensor_names = image:0
output_tensor_names = score:0, geometry:0
original_models_path = models/east.pb
save_model_path = models/east_int16.pb

[data]
num_runs = 2
batch_size = 3
data_path = image_list
"""


def test_every_value_is_read():
    assert QuantisationConfig.parse(WHOLE) == QuantisationConfig(
        mean=(123.68, 116.78, 103.94),
        std=(2.0,),
        color_mode="bgr",
        crop=(672, 1280),
        activation_quantization_alg="threshold_search",
        quantization_type="int16",
        channel_quantization=True,
        device_mode="origin",
        input_tensor_names=("image:0",),
        output_tensor_names=("geometry:0", "score:0"),
        num_runs=2,
        batch_size=3,
    )


def test_the_keys_of_bert_files():
    config = QuantisationConfig.parse("""
        [config]
        input_nodes = ids, mask
        output_nodes = logits
        quantization_output_nodes = logits
        scope_names = bert/encoder
        layer_num = 12
        post_process_name = squad
        iters = 5
        int_op_list = FC, BatchMatMul
        vocab_file = C:\\词表\\vocab.txt
        data_list = dev.json
        seq_length = 384
        doc_stride = 64
        max_query_length = 32
        do_lower_case = false
    """)
    assert (config.inputs, config.outputs, config.sample_count) == (("ids:0", "mask:0"), ("logits:0",), 5)
    assert (config.seq_length, config.doc_stride, config.max_query_length, config.do_lower_case) == (384, 64, 32, False)
    assert "BatchMatMulV2" in config.ops and config.paths["vocab_file"] == "C:\\词表\\vocab.txt"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("\n", "\n    "),
        ("\nstd", "\n\tSTD"),
        ("\n[pre", "\ufeff[pre"),
        (" = ", ": "),
        (", ", "\uff0c"),
        (", ", ",\n  "),
        ("[model]", "[data]"),
        ("[preprocess]", ""),
        ("int16", '"INT16"  ; was ${bits}'),
        ("True", "yes # 按通道"),
        ("2.0", "2, 2, 2"),
        ("Conv, FC, LRN", "lrn, fc, Conv2D,"),
        ("672, 1280", "(${height}, ${width})"),
        ("score:0, geometry:0", "${heads}"),
        ("score:0, geometry:0", "\n score:0,\n geometry:0"),
        ("models/", "elsewhere/"),
        ("debug = False", ""),
        ("num_runs = 2", "num_runs = 2\niters = 2"),
    ],
)
def test_another_spelling_has_the_same_digest(old, new):
    assert old in WHOLE
    roles = {"height": 672, "width": 1280, "heads": ["score", "geometry"]}
    assert QuantisationConfig.parse(WHOLE.replace(old, new), roles).digest == QuantisationConfig.parse(WHOLE).digest


def test_another_meaning_has_another_digest():
    changes = [("", ""), ("int16", "int8"), ("672, 1280", "1280, 672"), ("True", "False"), ("103.94", "103.9")]
    assert len({QuantisationConfig.parse(WHOLE.replace(*change)).digest for change in changes}) == len(changes)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("\nquantisation_type = int8", "Line 2.*Did you mean 'quantization_type'"),
        ("quantization_type = int4", "int8 or int16"),
        ("debug = maybe", "True or False"),
        ("std = 0", "one or three numbers"),
        ("mean = nan", "one or three numbers"),
        ("mean = 1,5", "point for decimals"),
        ("mean = 1, 2, 3\ncolor_mode = grey", "one channel"),
        ("crop = 99999, 99999", "at most"),
        ("num_runs = -1", "whole number"),
        ("int_op_list = Conv, Relu", "one or more of"),
        ("crop = ${size}", "no role 'size'"),
        ("crop = $size", "starts no role"),
        ("[a]\nnum_runs = 1\n[b]\niters = 2", "Line 4.*contradicts line 2"),
        ("just words", "key = value"),
        ("[config]", "sets nothing"),
        pytest.param("#" * 70_000, "over 65,536", id="long"),
        (None, "INI text"),
    ],
)
def test_a_mistake_is_named(text, complaint):
    with pytest.raises(QuantisationError, match=complaint):
        QuantisationConfig.parse(text)


@given(st.integers(0, len(WHOLE)), st.integers(0, 8), st.text(max_size=8))
def test_any_text_is_read_or_refused(start, length, inserted):
    with contextlib.suppress(QuantisationError):
        assert len(QuantisationConfig.parse(WHOLE[:start] + inserted + WHOLE[start + length :]).digest) == 64
