"""The policy pipeline and its stages."""
