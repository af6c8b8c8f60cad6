"""Temporal, DBOS and LangGraph, each set up as its own docs advise. None is a dependency."""
