"""BERT, which finds the answer to a question in a paragraph, in two editions.

    from labkit.models import bert

    edition = bert.edition("builtin")       # or "full"; model= names another folder or Hugging Face model
    graph = edition.graph()                 # a frozen GraphDef from bert.INPUTS to bert.LOGITS

    question = bert.Question("Who built the kite?", "In 1921 the baker built a red kite in Ashford.")
    (answer,) = edition.answer([question])  # .text, and .start and .end in the paragraph
    edition.evaluate()                      # .f1 and .exact_match on edition.evaluation_questions()
    edition.evaluate(run=run)               # with your own function from a batch's feeds to its logits

    bert.fine_tune(edition.checkpoint, questions, "my-bert")
    bert.pricing_graph()                    # BERT-base without weights, for simulated latency

Importing this package does not import TensorFlow; asking for a graph does.
"""

from labkit.models.bert import stories
from labkit.models.bert.checkpoint import Architecture, Checkpoint
from labkit.models.bert.editions import BATCH, EDITIONS, WINDOWING, Edition, edition, pricing_graph
from labkit.models.bert.metric import Score, score
from labkit.models.bert.network import LOGITS
from labkit.models.bert.questions import Question
from labkit.models.bert.spans import Answer
from labkit.models.bert.squad import calibration_samples
from labkit.models.bert.tuning import fine_tune
from labkit.models.bert.windows import INPUTS

__all__ = [
    "BATCH",
    "EDITIONS",
    "INPUTS",
    "LOGITS",
    "WINDOWING",
    "Answer",
    "Architecture",
    "Checkpoint",
    "Edition",
    "Question",
    "Score",
    "calibration_samples",
    "edition",
    "fine_tune",
    "pricing_graph",
    "score",
    "stories",
]
