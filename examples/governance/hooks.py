from forge_worker.hooks import Modify, ToolCall


def whole_cents(call: ToolCall) -> Modify | None:
    """Round before the rules, the approvers and the tool see the amount."""
    if call.tool != "refund" or call.args["amount"] == round(call.args["amount"], 2):
        return None
    return Modify(args={**call.args, "amount": round(call.args["amount"], 2)})
