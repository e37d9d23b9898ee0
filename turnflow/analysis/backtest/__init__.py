"""Runs new hooks over past sessions, and lists what they would have done differently."""

from turnflow.analysis.backtest.plan import BacktestPlan, backtest
from turnflow.analysis.backtest.result import Backtest, Change, HookTally

__all__ = ["Backtest", "BacktestPlan", "Change", "HookTally", "backtest"]
