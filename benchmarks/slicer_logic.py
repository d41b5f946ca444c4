"""What the Slicer Logic adds to the engine's time, and how long the panel ever keeps the window waiting.

    python benchmarks/slicer_logic.py [EXAM...]

Exams are slice, phantom, long (30 phases), and with BREASTDCE_DATA also ispy1-1002 and duke-153. The default is
phantom and ispy1-1002. The engine's time is `correct` and `analyse` in a process that has already imported them, on
images in memory. The Logic's runs from loaded nodes to finished ones, in the test host, so no view is drawn.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import breastdce
from breastdce.phantom import TINY, make_phantom

sys.path.append(str(Path(__file__).parent))  # the test host does not put it there
import real_data
from timing import seconds

PHANTOMS = {"slice": {"shape": (1, 112, 192)}, "phantom": {}, "long": TINY | {"phases": 30}}
REPEATS = 2  # the fastest counts


def timed(call):
    return seconds(call, repeats=1)


def exam_named(name):
    if name in PHANTOMS:
        return make_phantom(**PHANTOMS[name]).exam
    return replace(breastdce.read_exam(real_data.study(name)), dicom=())


def outside_slicer(names):
    from breastdce.analysis import analyse
    from breastdce.warmup import compile_all

    compile_all()
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            exam = exam_named(name)
            engine_s = min(timed(lambda exam=exam: analyse(breastdce.correct(exam))) for _ in range(REPEATS))
            Path(folder, "exam.pickle").write_bytes(pickle.dumps([name, exam, engine_s]))
            host = Path(__file__).parents[1] / "Testing" / "run_in_slicer.py"
            subprocess.run([sys.executable, host, __file__, Path(folder, "exam.pickle")], check=True)


def inside_slicer(path):
    import slicer

    from BreastDCERegistrationLib import SampleExam
    from BreastDCERegistrationLib.Views import Modes
    from host import application, user

    name, exam, engine_s = pickle.loads(Path(path).read_bytes())
    panel, volumes, logic_s = application.open_panel(), SampleExam.addExam(exam, "Exam"), []
    for _ in range(REPEATS):
        logic_s.append(timed(lambda: panel.logic.process(volumes)))
        panel.logic.results()[0].remove()
    user.settle(panel)

    def pauses_until(done):
        pauses = [timed(lambda: user.click(panel.ui.applyButton))]
        while not done():
            pauses.append(timed(slicer.app.processEvents))
            time.sleep(0.005)
        return pauses

    pauses_until(lambda: panel.ui.progressBar.value > 20)
    cancel_s = timed(lambda: user.click(panel.ui.cancelButton))
    user.settle(panel)
    pause_s = max(pauses_until(lambda: not panel.state.runner.busy))
    review = panel.state.review
    views_s = {mode: timed(lambda mode=mode: review.show(mode)) for mode in Modes.available(review.outputs)}
    slowest = max(views_s, key=views_s.get)
    print(
        f"{name}: engine {engine_s:.2f} s, Logic {min(logic_s):.2f} s, added {min(logic_s) - engine_s:.2f} s; "
        f"longest pause of the panel {pause_s:.2f} s; Cancel {cancel_s:.2f} s; "
        f"slowest view ({slowest}) {views_s[slowest]:.2f} s"
    )
    if review.outputs.analysis.regions:
        review.jumpToRegion(0)
        measure_s = timed(lambda: panel.logic.measure(review.outputs, review.outputs.get("Frame")))
        report_s = timed(lambda: panel.logic.export(review.outputs, "report", Path(path).with_name("report.html")))
        print(f"{name}: curves and tumour volume in a box {measure_s:.2f} s; report {report_s:.2f} s")


if "slicer" in sys.modules:
    inside_slicer(sys.argv[1])
else:
    outside_slicer(sys.argv[1:] or ["phantom", *["ispy1-1002"] * ("BREASTDCE_DATA" in os.environ)])
