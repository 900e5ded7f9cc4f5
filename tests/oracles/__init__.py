"""Slow and obvious versions of what the core computes, and the problems to try them on."""
