"""The scenario of benchmarks/reading_station.py. Each time runs until every view has been drawn again."""

import ctypes
import gc
import json
import time
from pathlib import Path

import numpy as np
import qt
import slicer
from desktop import screen, user
from desktop.reading import opened
from desktop.screen import MAIN, SECOND, THIRD, TURNED


def seconds(action, views=(MAIN, SECOND, THIRD, TURNED), until=lambda: True):
    user.wait()
    start = time.perf_counter()
    action()
    while not until():
        user.wait(0.005)
    for name in views:
        screen.view(name).forceRender()
    manager = slicer.app.layoutManager()
    for plot in filter(lambda plot: plot.visible, map(manager.plotWidget, range(manager.plotViewCount))):
        plot.plotView().renderWindow().Render()
    return time.perf_counter() - start


def megabytes():
    """In use on Linux, once the allocator has handed back what is free."""
    gc.collect()
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 // 10**6


def answers(panel):
    ui, reading, outputs = panel.ui, panel.state.reading, panel.state.reading.outputs
    first = outputs.analysis.regions[0]
    view, centre = screen.view(MAIN), screen.place_of(MAIN, first.centre_lps)[0]
    places = [view.mapToGlobal(qt.QPoint(centre.x() + step, centre.y())) for step in range(10)]

    def key(**steps):
        return seconds(lambda: (panel.readSection.onKey(steps), panel.refresh()))

    def painted(radius):
        segments, before = panel.logic.lesionSegments(outputs), outputs.analysis
        segment = segments.GetSegmentation().GetSegment(outputs.node.GetParameter("Lesion"))
        labelmap = segment.GetRepresentation("Binary labelmap")
        k, j, i = np.round(outputs.correction.grid.lps_to_index(first.centre_lps)).astype(int).tolist()
        labelmap.SetScalarComponentFromDouble(i + radius, j, k, 0, 0)
        return seconds(labelmap.Modified, until=lambda: outputs.analysis is not before)

    times = {
        "curve under the mouse": [seconds(lambda at=at: user.mouse(qt.QEvent.MouseMove, at), ()) for at in places],
        "turning the projection": [seconds(lambda: reading.projection.turn(10, 3), [TURNED]) for _ in range(5)],
        "next phase": [key(phases=1) for _ in range(6)],
        "next lesion": [key(lesions=1) for _ in range(6)],
    }
    reading.select(0)
    times["figures after a change to a segment"] = [painted(radius) for radius in range(4)]
    times["reject"] = [seconds(ui.rejectButton.click)]
    ui.outlineButton.checked = True
    times["add by a click"] = [seconds(lambda: panel.lesionSection.onClick(np.array(first.centre_lps)))]
    assert not ui.editLabel.text
    outputs.node.UnsetParameter("Edited")
    return times


def measure(cohort, target):
    panel = opened(cohort)[0]
    ui, times, counts = panel.ui, answers(panel), []
    while ui.nextButton.enabled:
        times.setdefault("next exam", []).append(
            seconds(ui.nextButton.click, until=lambda: not panel.state.runner.busy)
        )
        user.settle(panel)
        counts.append((slicer.mrmlScene.GetNumberOfNodes(), megabytes()))
    Path(target).write_text(json.dumps([times, counts]))
