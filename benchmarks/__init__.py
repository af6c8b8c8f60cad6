"""The same work, measured on Forge and on its peers. `make bench` runs it."""
