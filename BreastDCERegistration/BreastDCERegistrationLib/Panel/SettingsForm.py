"""A control for each of the engine's settings, built from their own descriptions, ranges and defaults."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import qt
from slicer.i18n import translate

from breastdce.facade import METHODS, Group
from BreastDCERegistrationLib.Panel.Controls import silenced

WORDS = {"mm": "(mm)", "percent": "(%)", "ser": "SER", "nmi": "NMI", "vox": "(voxels)"}
ELSEWHERE = ("method", "analysis")  # these have their own places on the panel


class SettingsForm:
    def __init__(self, box: Any, defaults: Group, onChange: Callable[[str, Any], None]) -> None:
        self._rows: dict[str, tuple[Any, Any]] = {}
        self._onChange = onChange
        layout = qt.QGridLayout(box)
        layout.setContentsMargins(0, 0, 0, 0)
        for name, default, field in defaults.walk():
            if name.split(".")[0] not in ELSEWHERE:
                title = " ".join(WORDS.get(word, word) for word in field.name.split("_"))
                row = (
                    qt.QLabel(_translated(title[0].upper() + title[1:])),
                    self._control(name, default, field.metadata),
                )
                row[1].name = name
                for column, widget in enumerate(row):
                    widget.toolTip = "<p>" + _translated(field.metadata["help"]) + "</p>"  # as rich text, it wraps
                    layout.addWidget(widget, len(self._rows), column)
                self._rows[name] = row

    def _control(self, name: str, default: Any, rules: Any) -> Any:
        changed = partial(self._onChange, name)
        if rules["choices"]:
            control = qt.QComboBox()
            control.addItems([str(choice) for choice in rules["choices"]])
            control.connect("currentTextChanged(QString)", changed)
        elif isinstance(default, bool):
            control = qt.QCheckBox()
            control.connect("toggled(bool)", changed)
        else:
            whole = isinstance(default, int)
            control = qt.QSpinBox() if whole else qt.QDoubleSpinBox()
            if not whole:
                size = math.floor(math.log10(abs(default) or 1))
                control.decimals, control.singleStep = max(1, 2 - size), 10.0 ** (size - 1)
            control.setRange(*map(type(default), rules["within"] or (-1e6, 1e6)))
            control.specialValueText = _translated("Automatic") if rules["automatic"] else ""
            control.keyboardTracking = False
            control.connect("valueChanged(int)" if whole else "valueChanged(double)", changed)
        return control

    def show(self, settings: Group, method: str = "") -> None:
        """Show the values, and hide those of the other methods."""
        for name, value, field in settings.walk():
            if name in self._rows:
                label, control = self._rows[name]
                label.visible = control.visible = name.split(".")[0] not in set(METHODS) - {method}
                with silenced(control):
                    if field.metadata["choices"]:
                        control.currentIndex = field.metadata["choices"].index(value)
                    elif isinstance(value, bool):
                        control.checked = value
                    elif control.value != value:
                        control.value = value


def _translated(text: str) -> str:
    return translate("BreastDCERegistration", text)
