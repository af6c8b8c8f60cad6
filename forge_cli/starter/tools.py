"""The agent's tools. A function's signature is its schema, and its docstring its description."""

from forge_worker import ToolContext, ToolError


def refund(order: str, amount: float, context: ToolContext) -> str:
    """Refund an amount of money on an order."""
    if amount <= 0:
        raise ToolError("amount must be above zero")
    # Call your payment provider here, and give it the key so that a repeat cannot pay twice.
    return f"Refunded {amount:.2f} on order {order} (key {context.idempotency_key})"
