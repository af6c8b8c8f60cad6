"""What API nodes and workers have in common: config, domain types, the store and audit."""
