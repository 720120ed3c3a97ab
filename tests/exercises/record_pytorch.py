"""Writes pytorch.json: what torch.quantized_batch_norm makes of some generated tensors. It needs only torch."""

import json
from pathlib import Path

import torch

TYPES = {"int8": (torch.qint8, -128), "uint8": (torch.quint8, 0)}


def recorded(name):
    quantised, lowest = TYPES[name]
    torch.manual_seed(0)
    raw = torch.randint(lowest, lowest + 256, (2, 3, 5, 7), dtype=getattr(torch, name))
    mean, var, weight, bias = torch.rand(4, 3) * 2 + torch.tensor([[-1], [0.2], [-1], [-1]])
    input_scale, input_zero, output_scale, output_zero, epsilon = 0.047, lowest + 131, 0.021, lowest + 100, 1e-3
    input = torch._make_per_tensor_quantized_tensor(raw, input_scale, input_zero)
    assert input.dtype == quantised
    output = torch.quantized_batch_norm(input, weight, bias, mean, var, epsilon, output_scale, output_zero)
    scalars = [input_scale, input_zero, output_scale, output_zero]
    arguments = [mean.tolist(), var.tolist(), *scalars, weight.tolist(), bias.tolist(), epsilon]
    return {"input": raw.tolist(), "arguments": arguments, "output": output.int_repr().tolist()}


if __name__ == "__main__":
    record = {"version": 1, "torch": torch.__version__, **{name: recorded(name) for name in TYPES}}
    Path(__file__).with_name("pytorch.json").write_text(json.dumps(record) + "\n", encoding="utf-8")
