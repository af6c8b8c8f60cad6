"""The API node: authentication, routes and the decision path."""
