"""The Slicer layer: it turns nodes into images, runs `breastdce` in a child process, and shows the results.

Slicer's process has numpy, scipy, SimpleITK and pydicom. Only `Worker.Jobs` may import what needs more.
"""
