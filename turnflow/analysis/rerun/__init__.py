"""Turns a real session into a scenario, and plays it again: as it was recorded, or with other hooks."""

from turnflow.analysis.rerun.entry import rerun
from turnflow.analysis.rerun.extraction import extract
from turnflow.analysis.rerun.outcome import Departure, Rerun
from turnflow.analysis.rerun.recording import RecordedScenario

__all__ = ["Departure", "RecordedScenario", "Rerun", "extract", "rerun"]
