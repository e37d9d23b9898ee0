"""Puts another program's recorded turns through its host's rules, and compares."""

from turnflow.analysis.verify.verdicts import TurnDifference, TurnVerdict, TurnVerdicts, Unchecked
from turnflow.analysis.verify.verifier import TurnVerifier

__all__ = ["TurnDifference", "TurnVerdict", "TurnVerdicts", "TurnVerifier", "Unchecked"]
