"""The rules that all hosts share, as generators of events. Each host has its own turn loop on top of them.

A rule reads the state and never changes it. Each event that it yields is applied by `evolve` before the
rule goes on, so it always sees the state that its own events have brought about.
"""
