"""The many forms of an approval as two messages, whose params are those of `Calls.ask` and `answer`."""

from turnflow.lifecycle.values import Answer
from turnflow.sources.app_server.thread_log import StreamMessage
from turnflow.sources.rows import Row, mapping, string

_ELICITATION = "mcpServer/elicitation/request"
QUESTIONS = frozenset(
    {"item/commandExecution/requestApproval", "item/fileChange/requestApproval", _ELICITATION}
)
REVIEWS = frozenset({"item/autoApprovalReview/started", "item/autoApprovalReview/completed"})
_REVIEW_ANSWERS: dict[str, Answer] = {"approved": "approve", "denied": "deny"}


def question(request: StreamMessage) -> StreamMessage | None:
    """None if an MCP server asks the user something of its own."""
    method, params, time = request
    if method == _ELICITATION and mapping(params.get("_meta")).get("codex_approval_kind") != "mcp_tool_call":
        return None
    return StreamMessage("approval/asked", {"call": params.get("itemId"), "approver": "user"}, time)


def reply(asked: StreamMessage, result: Row, time: float) -> StreamMessage:
    """A decision that also amends a policy is an object. An error in place of a result is a denial."""
    decision = result.get("decision") or result.get("action")
    answer = "cancel" if decision == "cancel" else "deny"
    if isinstance(decision, dict):
        amendment = mapping(
            mapping(decision.get("applyNetworkPolicyAmendment")).get("network_policy_amendment")
        )
        answer = "deny" if amendment.get("action") == "deny" else "approve"
    elif string(decision).startswith("accept"):
        answer = "approve"
    return StreamMessage("approval/answered", {**asked.params, "answer": answer}, time)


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
