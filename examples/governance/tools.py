from pathlib import Path

from forge_worker import ToolContext

LEDGER = Path(__file__).with_name("ledger.txt")


def refund(order: str, amount: float, context: ToolContext) -> str:
    """Send money back for an order."""
    return _book(f"refunded {amount} for {order}", context)


def close_account(customer: str, context: ToolContext) -> str:
    """Close a customer's account for good."""
    return _book(f"closed {customer}", context)


def _book(entry: str, context: ToolContext) -> str:
    with LEDGER.open("a") as ledger:
        print(f"{entry!r} at the request of {context.caller.email}", file=ledger)
    return entry
