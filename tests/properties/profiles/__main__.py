"""`python -m tests.properties.profiles [NAME ...]` explores profiles, and exits 1 at the first failure."""

import sys

from tests.properties.profiles import PROFILES, search_with_oracles
from turnflow.testing.exploration.orders import bad_order

for name in sys.argv[1:] or PROFILES:
    searched = search_with_oracles(name)
    if searched.stop:
        print(f"{name}: FAILS {searched.stop.check}")
        sys.exit(str(bad_order(PROFILES[name], searched.stop, None)))
    print(f"{name}: {searched.states:,} states, {searched.transitions:,} transitions")
