"""Whether a registration can be trusted."""

from breastdce.quality.round_trip import consistency
from breastdce.quality.rules import judge

__all__ = ["consistency", "judge"]
