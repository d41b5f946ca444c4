"""Whether a registration can be trusted."""

from breastdce.correction.quality.round_trip import consistency
from breastdce.correction.quality.rules import judge

__all__ = ["consistency", "judge"]
