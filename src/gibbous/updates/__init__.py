"""The kinds of update, and the planner that chooses among them."""
