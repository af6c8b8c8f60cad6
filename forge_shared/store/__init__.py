"""All of Forge's state, in Redis. No other package talks to Redis."""
