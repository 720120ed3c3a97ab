"""YOLOv3, a detector of objects in photographs, in two editions.

    from labkit.models import yolo

    edition = yolo.edition("builtin")       # or "full", or ("full", "yolo-fastest")
    edition.graph()                         # a frozen float GraphDef that ends in the detections
    edition.layout                          # the heads' sizes and anchors
    found = edition.detect("street.jpg")    # Detections: .boxes, .scores, .classes, .labels
    edition.evaluate()                      # mAP at IoU 0.5

Importing this package does not import TensorFlow; asking for a graph does.
"""

from labkit.models.pictures import read_picture
from labkit.models.yolo.detection import TEXTBOOK_LAYOUT, Detections, Layout
from labkit.models.yolo.editions import Edition, edition
from labkit.models.yolo.samples import Sample

__all__ = ["TEXTBOOK_LAYOUT", "Detections", "Edition", "Layout", "Sample", "edition", "read_picture"]
