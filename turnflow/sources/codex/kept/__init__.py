"""The hook runs that the recorder of `hooks wrap` kept, and their places among a rollout's events."""
