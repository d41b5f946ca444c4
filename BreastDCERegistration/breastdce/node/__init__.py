"""A DICOM node that receives studies, corrects them, and sends the results back."""

from breastdce.node.service import NodeOptions, listen

__all__ = ["NodeOptions", "listen"]
