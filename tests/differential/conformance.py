"""Imports the conformance scripts, which are not a package because they also run without turnflow's venv."""

import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[1] / "conformance"
ROOT = FOLDER.parents[1]
sys.path.insert(0, str(FOLDER))

import case as case_files  # noqa: E402
from compare import differences  # noqa: E402
from results import comparable, expected_from  # noqa: E402

__all__ = ["FOLDER", "ROOT", "case_files", "comparable", "differences", "expected_from"]
