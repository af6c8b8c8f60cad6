"""A client for the approval API."""
