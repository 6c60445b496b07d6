"""Adaptation: what warm-up tunes, when it does so, and how it chooses the sweep."""
