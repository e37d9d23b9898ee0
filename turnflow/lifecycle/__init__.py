"""The pure core: events, state, the machines, `decide` and `evolve`. It sees no clock, file or process."""
