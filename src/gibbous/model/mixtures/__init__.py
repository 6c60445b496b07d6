"""The components of a mixture, and whether their labels can switch."""
