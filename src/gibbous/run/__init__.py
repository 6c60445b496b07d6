"""Starting values, chains, storage and diagnostics."""
