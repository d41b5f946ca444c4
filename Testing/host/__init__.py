"""What desktop Slicer adds to the `slicer-core` wheel, reduced to the names that the module uses.

MRML, its logics, `slicer.util` and the rendering of views are Slicer's own. Qt is PySide6, behind PythonQt's rules.
"""

import os

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("QT_LOGGING_RULES", "default.warning=false")  # the offscreen platform warns at every resize
os.environ.setdefault("VTK_DEFAULT_OPENGL_WINDOW", "vtkEGLRenderWindow")
