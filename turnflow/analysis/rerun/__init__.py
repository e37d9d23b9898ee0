"""Turns a real session into a scenario, and plays it again: as it was recorded, or with other hooks."""

from turnflow.analysis.rerun.entry import load_playable, rerun, run
from turnflow.analysis.rerun.extraction import extract
from turnflow.analysis.rerun.outcome import Departure, Rerun
from turnflow.analysis.rerun.recording import Recording

__all__ = ["Departure", "Recording", "Rerun", "extract", "load_playable", "rerun", "run"]
