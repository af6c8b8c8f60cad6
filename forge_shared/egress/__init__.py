"""Where Forge may send a request whose URL comes from a model or a caller."""
