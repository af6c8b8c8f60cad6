"""Tools that live on MCP servers. Imported only when the config names a server."""
