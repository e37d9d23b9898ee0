"""The rollout log: JSON Lines, append only, each line chained to the one before by a checksum."""
