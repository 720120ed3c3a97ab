"""TensorFlow graphs on the simulated GPU: each node is really run, by the stock kernels of `labkit.graph.stock`.

session = GpuSession(graph_def)
loss = session.run("train", {"images": images, "labels": labels})
print(session.timeline.table())
"""

from labkit.graph.gpu.rules import RULES, Rule
from labkit.graph.gpu.session import GpuSession
from labkit.graph.gpu.timeline import Step, Timeline
from labkit.graph.gpu.values import Call

__all__ = ["RULES", "Call", "GpuSession", "Rule", "Step", "Timeline"]
