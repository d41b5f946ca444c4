"""Settings that describe and check themselves, so that the command line and the panel need no lists of their own."""

from collections.abc import Iterator, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, Self

from breastdce.errors import SettingsError

_TRUTHS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_KINDS: dict[type, tuple[type, str]] = {
    bool: (bool, "true or false"),
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    str: (str, "a word"),
}


def setting[Value: (bool, int, float, str)](
    default: Value,
    help: str,
    *,
    within: tuple[float, float] | None = None,
    choices: tuple[Value, ...] = (),
    automatic: bool = False,
) -> Value:
    """A field of a `Group`. Its type is that of its default. With `automatic`, its least value chooses nothing."""
    return field(default=default, metadata={"help": help, "within": within, "choices": choices, "automatic": automatic})


@dataclass(frozen=True)
class Group:
    """Settings made with `setting`, and further groups."""

    def __post_init__(self) -> None:
        for entry in fields(self):
            if entry.metadata:
                object.__setattr__(self, entry.name, _checked(entry, getattr(self, entry.name)))

    def walk(self, prefix: str = "") -> Iterator[tuple[str, Any, Field[Any]]]:
        """Each setting's dotted name, its value, and its field, whose metadata holds `help`, `within` and `choices`."""
        for entry in fields(self):
            value = getattr(self, entry.name)
            if isinstance(value, Group):
                yield from value.walk(f"{prefix}{entry.name}.")
            else:
                yield prefix + entry.name, value, entry

    def as_dict(self) -> dict[str, Any]:
        """Values by dotted name, as `changed` takes them."""
        return {name: value for name, value, _ in self.walk()}

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A copy with `changes`, by dotted name. Text is converted, so `{"bayesian.iterations": "4"}` works."""
        group, known = self, list(self.as_dict())
        for name, value in changes.items():
            if name not in known:
                hints = get_close_matches(name, known) or known
                raise SettingsError(f"There is no setting {name!r}. Try {', '.join(hints)}.")
            head, _, rest = name.partition(".")
            group = replace(group, **{head: getattr(group, head).changed({rest: value}) if rest else value})
        return group


def _checked(entry: Field[Any], given: Any) -> Any:
    kind: type = type(entry.default)
    accepted, wanted = _KINDS[kind]
    within, choices = entry.metadata["within"], entry.metadata["choices"]
    if choices:
        wanted = "one of " + ", ".join(map(str, choices))
    elif within:
        wanted += f" from {within[0]:g} to {within[1]:g}"
    refusal = SettingsError(f"The setting {entry.name} cannot be {given!r}. It takes {wanted}.")
    value = given
    if isinstance(given, str):
        text = given.strip().lower()
        try:
            value = _TRUTHS[text] if kind is bool else kind(text)
        except (KeyError, ValueError):
            raise refusal from None
    if not isinstance(value, accepted) or (choices and value not in choices):
        raise refusal
    if within and not within[0] <= value <= within[1]:
        raise refusal
    return kind(value)
