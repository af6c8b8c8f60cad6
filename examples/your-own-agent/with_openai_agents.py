"""An OpenAI Agents SDK agent whose refunds go through Forge."""

import sys

from agents import Agent, Runner, function_tool, set_default_openai_api, set_tracing_disabled

from forge_client import Forge

forge = Forge()


@function_tool
@forge.guard(on_denied=str)  # The model is told why, and goes on.
async def refund(order: str, amount: int) -> str:
    """Refund an order, in whole euros."""
    print(f"Refunding {amount} EUR on {order}")
    return f"refunded {amount} EUR"


# These two let the example use any OpenAI-compatible server, and talk to no other.
set_default_openai_api("chat_completions")
set_tracing_disabled(True)

agent = Agent(name="Support", model="gpt-4.1-mini", tools=[refund])
print(Runner.run_sync(agent, sys.argv[1]).final_output)
