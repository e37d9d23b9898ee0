"""The many forms of an approval as two messages, whose params are those of `Calls.ask` and `answer`."""

from turnflow.lifecycle.values import Answer
from turnflow.sources.app_server.items import PERMISSIONS_REQUEST
from turnflow.sources.app_server.thread_log import StreamMessage
from turnflow.sources.rows import Row, mapping, string

_ELICITATION = "mcpServer/elicitation/request"
_PERMISSIONS = "item/permissions/requestApproval"
QUESTIONS = frozenset(
    {"item/commandExecution/requestApproval", "item/fileChange/requestApproval", _PERMISSIONS, _ELICITATION}
)
REVIEWS = frozenset({"item/autoApprovalReview/started", "item/autoApprovalReview/completed"})
_REVIEW_ANSWERS: dict[str, Answer] = {"approved": "approve", "denied": "deny"}


def question(request: StreamMessage) -> list[StreamMessage]:
    """Empty if an MCP server asks the user something of its own."""
    method, params, time = request
    if method == _ELICITATION and mapping(params.get("_meta")).get("codex_approval_kind") != "mcp_tool_call":
        return []
    asked = StreamMessage("approval/asked", _facts(request), time)
    return [_permissions_item("item/started", request, time), asked] if method == _PERMISSIONS else [asked]


def reply(request: StreamMessage, result: Row, time: float) -> list[StreamMessage]:
    """An error in place of a result is a denial."""
    answered = StreamMessage("approval/answered", {**_facts(request), "answer": _answer(result)}, time)
    if request.method != _PERMISSIONS:
        return [answered]
    granted = {name: result.get(name) for name in ("permissions", "scope")}
    return [answered, _permissions_item("item/completed", request, time, granted=granted)]


def _facts(request: StreamMessage) -> Row:
    return {"call": request.params.get("itemId"), "approver": "user"}


def _answer(result: Row) -> Answer:
    """A decision that also amends a policy is an object. To grant any permission is to approve."""
    decision = result.get("decision") or result.get("action")
    if isinstance(decision, dict):
        amendment = mapping(
            mapping(decision.get("applyNetworkPolicyAmendment")).get("network_policy_amendment")
        )
        return "deny" if amendment.get("action") == "deny" else "approve"
    kinds = mapping(result.get("permissions")).values()
    if string(decision).startswith("accept") or any(any(mapping(kind).values()) for kind in kinds):
        return "approve"
    return "cancel" if decision == "cancel" else "deny"


def _permissions_item(method: str, request: StreamMessage, time: float, **more: Row) -> StreamMessage:
    """Codex sends no item for this call, so one is made of the question."""
    asked = {name: request.params.get(name) for name in ("reason", "permissions")}
    item = {"type": PERMISSIONS_REQUEST, "id": request.params["itemId"], "arguments": asked, **more}
    return StreamMessage(method, {"turnId": request.params.get("turnId"), "item": item}, time)


def review(notification: StreamMessage) -> StreamMessage | None:
    """None for a review that belongs to no call."""
    method, params, time = notification
    if not params.get("targetItemId"):
        return None
    facts = {"call": params["targetItemId"], "approver": "reviewer"}
    if method.endswith("/started"):
        return StreamMessage("approval/asked", facts, time)
    answer = _REVIEW_ANSWERS.get(params["review"]["status"], "pass")
    return StreamMessage("approval/answered", {**facts, "answer": answer}, time)
