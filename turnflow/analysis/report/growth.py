"""The size of an agent's context, step by step, in a bounded number of points."""

from attrs import define


@define
class ContextPoint:
    """One step, or in a long session the largest of several in a row."""

    line: int
    turn: int
    step: int
    size: int
    cached: int
    compaction_line: int | None = None
    """A compaction that came just before."""
    miss_line: int | None = None
    """A step that missed the cache."""


class ContextGrowth:
    def __init__(self, most_points: int) -> None:
        self.points: list[ContextPoint] = []
        self.steps = 0
        self.steps_a_point = 1
        self._most_points = most_points
        self._compaction_line: int | None = None

    def note_compaction(self, line: int) -> None:
        self._compaction_line = line

    def add(self, point: ContextPoint) -> None:
        point.compaction_line, self._compaction_line = self._compaction_line, None
        points = self.points
        if self.steps % self.steps_a_point:
            points[-1] = _joined(points[-1], point)
        else:
            if len(points) == 2 * (self._most_points // 2):
                points[:] = map(_joined, points[::2], points[1::2])
                self.steps_a_point *= 2
            points.append(point)
        self.steps += 1


def _joined(earlier: ContextPoint, later: ContextPoint) -> ContextPoint:
    larger = earlier if earlier.size > later.size else later
    larger.compaction_line = earlier.compaction_line or later.compaction_line
    larger.miss_line = earlier.miss_line or later.miss_line
    return larger
