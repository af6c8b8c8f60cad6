"""A seeded run of a real fleet under faults, and an independent check of what it did."""
