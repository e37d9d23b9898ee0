"""The inner calls of a code-mode script: what its text asks for, matched with the records of what ran."""

from typing import Any

from attrs import Factory

from turnflow.classes import define
from turnflow.hosts.codex.tools import command_of, patch_in_shell
from turnflow.sources.codex.javascript import tool_calls
from turnflow.sources.codex.outputs import Refusal, json_object
from turnflow.sources.codex.runs import ToolRecord
from turnflow.sources.codex.tools import modernise, scripted_tool_name

PRINTED_RESULT = '{"chunk_id":'
_MAX_SITES = 500
_COMMAND_TOOLS = ("exec_command", "shell_command", "apply_patch")


@define
class InnerCall:
    name: str
    args: Any
    """None where the script computes them."""
    run: ToolRecord | None = None
    refusal: Refusal | None = None


@define(eq=False)
class Script:
    call: str
    sites: list[InnerCall]
    """The calls in its text."""
    strays: list[ToolRecord] = Factory(list)
    """Runs that no literal call accounts for: computed, repeated or rewritten ones."""
    cell: str | None = None
    """What `wait` knows it by, once it has outlived its call."""

    @classmethod
    def parse(cls, call: str, source: str) -> "Script":
        sites = []
        for name, args in tool_calls(source)[:_MAX_SITES]:
            sites.append(InnerCall(*modernise(scripted_tool_name(name) if "__" in name else name, args)))
        return cls(call, sites)

    def claim(self, run: ToolRecord) -> bool:
        """Takes a run that one of its calls spells out."""
        for site in self.sites:
            if site.run is None and _spells_out(site, run):
                site.run = run
                return True
        return False

    def take_printed(self, text: str) -> None:
        """Older versions keep no record of a command, but a script of one call often prints its result."""
        if len(self.sites) != 1 or self.strays or not text.startswith(PRINTED_RESULT):
            return
        site, printed = self.sites[0], json_object(text)
        if site.run is None and type(printed.get("exit_code")) is int:
            record = {"exit_code": printed["exit_code"], "aggregated_output": printed.get("output")}
            site.run = ToolRecord(f"{self.call}/1", "exec_command", site.args, record)

    def inner_calls(self, *, completed: bool, refusal: Refusal | None = None) -> list[InnerCall]:
        """In the order of the text. A script that stopped early got only as far as there is evidence."""
        if completed and not self.strays:
            return self.sites
        extra = [InnerCall(run.name, run.args, run) for run in self.strays if not self._place(run)]
        if refusal and not self._place_refusal(refusal):
            name = refusal.tool or ("exec_command" if refusal.is_command else "unknown")
            extra.append(InnerCall(name, refusal.command and {"cmd": refusal.command}, None, refusal))
        reached = len(self.sites)
        while (
            not completed and reached and not (self.sites[reached - 1].run or self.sites[reached - 1].refusal)
        ):
            reached -= 1
        return self.sites[:reached] + extra

    def _place(self, run: ToolRecord) -> bool:
        """Gives a stray to a computed call. If the tool has none, a hook rewrote a literal one."""
        sites = [site for site in self.sites if _same_tool(site.name, run.name)]
        computed = [site for site in sites if site.args is None]
        if not computed and any(site.run and _spells_out(site, run) for site in sites):
            return False  # a loop
        site = next((site for site in computed or sites if site.run is None), None)
        if site:
            site.run = run
        return site is not None

    def _place_refusal(self, refusal: Refusal) -> bool:
        names = (refusal.tool,) if refusal.tool else _COMMAND_TOOLS
        sites = [site for site in self.sites if site.run is None and site.name in names]
        if refusal.command:
            sites = [site for site in sites if command_of(site.name, site.args) in (refusal.command, None)]
        if sites:
            sites[0].refusal = refusal
        return bool(sites)


def _same_tool(one: str, other: str) -> bool:
    return _plain(one) == _plain(other)


def _plain(tool: str) -> str:
    return tool.replace("-", "_").replace("shell_", "exec_")


def _spells_out(site: InnerCall, run: ToolRecord) -> bool:
    if run.name == "exec_command":
        return bool(command_of(site.name, site.args) == run.args["cmd"])
    if run.name == "apply_patch" and patch_in_shell(site.name, site.args):
        return True
    return _same_tool(site.name, run.name) and run.args in (None, site.args)
