"""Which hook of one host is which of the other's."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from attrs import frozen

from turnflow.analysis.doctor.finding import Diagnosis, Site
from turnflow.config.hookset import ListedHook
from turnflow.config.lines import Place


@frozen
class HookOnHost:
    site: Site
    hook: ListedHook | None
    """None if the host reads the file and does not load this hook."""


def pairs(claude: Diagnosis, codex: Diagnosis) -> Iterator[tuple[HookOnHost, HookOnHost]]:
    """Two hooks are one if they stand at one place, or in two files with one event and one command."""
    unpaired = {where(hook): hook for hook in codex.listed}
    read_by_claude, read_by_codex = loaded_files(claude), loaded_files(codex)
    twins: dict[tuple[str, str], list[ListedHook]] = defaultdict(list)
    for hook in codex.listed:
        if hook.file.document.path not in read_by_claude:
            twins[hook.definition.event, hook.label].append(hook)
    for hook in claude.listed:
        here = HookOnHost(Site.of_hook(hook), hook)
        if hook.file.document.path in read_by_codex:
            yield here, HookOnHost(here.site, unpaired.pop(where(hook), None))
        elif alike := twins[hook.definition.event, hook.label]:
            twin = next((one for one in alike if one.definition.matcher == hook.definition.matcher), alike[0])
            alike.remove(twin)
            yield here, HookOnHost(Site.of_hook(twin), unpaired.pop(where(twin)))
    for hook in unpaired.values():
        if hook.file.document.path in read_by_claude:
            yield HookOnHost(Site.of_hook(hook), None), HookOnHost(Site.of_hook(hook), hook)


def where(hook: ListedHook) -> tuple[Path, Place]:
    return hook.file.document.path, hook.declaration.place


def loaded_files(diagnosis: Diagnosis) -> set[Path]:
    return {file.document.path for file in diagnosis.files if not (file.error or file.skipped)}
