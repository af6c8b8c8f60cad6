"""A LangGraph agent whose refunds go through Forge."""

import sys

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from forge_client import Forge

forge = Forge()


@tool
@forge.guard(on_denied=str)  # The model is told why, and goes on.
def refund(order: str, amount: int) -> str:
    """Refund an order, in whole euros."""
    print(f"Refunding {amount} EUR on {order}")
    return f"refunded {amount} EUR"


model = ChatOpenAI(model="gpt-4.1-mini").bind_tools([refund])

graph = StateGraph(MessagesState)
graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
graph.add_node("tools", ToolNode([refund]))
graph.add_edge(START, "model")
graph.add_conditional_edges("model", tools_condition)
graph.add_edge("tools", "model")

final = graph.compile().invoke({"messages": [("user", sys.argv[1])]})
print(final["messages"][-1].content)
