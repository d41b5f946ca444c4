import re
from pathlib import Path

import slicer


def test_the_console_examples_run(logic, capsys):
    page = (Path(__file__).parents[3] / "docs" / "slicer.md").read_text("utf-8")
    console = {"slicer": slicer}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, console)
    assert "corrected Phantom phase 2 corrected" in capsys.readouterr().out
    assert console["measured"].tumour["After"].volume_ml > 0 and console["report"].is_file()
