"""Runs a session: it feeds inputs to the core, logs each batch, and then carries out its effects."""
