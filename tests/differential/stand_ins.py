"""Two small subjects that need no binary. One has a planted difference."""


def faithful(case):
    """A summary in which each Stop hook runs once after each prompt."""
    documents = [file for file in case["files"].values() if isinstance(file, dict)]
    groups = [group for file in documents for group in file.get("hooks", {}).get("Stop", [])]
    handlers = [handler for group in groups for handler in group.get("hooks", [])]
    prompts = [number for number, step in enumerate(case["scenario"]["steps"], 1) if "prompt" in step]
    runs = [
        {"step": step, "event": "Stop", "status": "completed", "entries": [], "blocks": each.get("onFailure")}
        for step in prompts
        for each in handlers
    ]
    empty = {key: [] for key in ("hooks", "discovery_warnings", "requests", "approvals", "turns", "warnings")}
    return {**empty, "hook_runs": runs, "files": {}}


def planted(case):
    """Fails the hooks that block on failure."""
    summary = faithful(case)
    for run in summary["hook_runs"]:
        if run["blocks"] == "block":
            run["status"] = "failed"
    return summary
