"""Records what Hugging Face's own BERT computes, for test_network.py. Needs PyTorch and transformers, not labkit.

python tests/bert/record_transformers.py
"""

import json
from pathlib import Path

import torch
import transformers

HERE = Path(__file__).parent
EXAMPLES = {
    "builtin": (
        HERE.parents[1] / "datasets" / "bert" / "model",
        "Where was the kite repaired?",
        "The baker built a red kite in Ashford in 1921 for 40 coins. "
        "In Oakbury, the pilot mended a kite for 25 coins in 1930. Ça va, Zoë?",
    ),
    "full": (
        "deepset/bert-base-cased-squad2",
        "How large is a core's WRAM?",
        "Each core of the card has 512 KB of NRAM and 1 MB of WRAM. A naïve kernel (简单) wastes both — doesn't it?",
    ),
}

recorded = {"transformers": transformers.__version__}
for edition, (name, question, paragraph) in EXAMPLES.items():
    inputs = transformers.BertTokenizerFast.from_pretrained(name)(question, paragraph, return_tensors="pt")
    with torch.no_grad():
        result = transformers.BertForQuestionAnswering.from_pretrained(name, dtype=torch.float32).eval()(**inputs)
    logits = torch.stack([result.start_logits[0], result.end_logits[0]], dim=1)
    recorded[edition] = {
        "question": question,
        "paragraph": paragraph,
        "input_ids": inputs["input_ids"][0].tolist(),
        "segment_ids": inputs["token_type_ids"][0].tolist(),
        "logits": [[round(value, 5) for value in pair] for pair in logits.tolist()],
    }
(HERE / "transformers.json").write_text(json.dumps(recorded) + "\n", encoding="utf-8")
