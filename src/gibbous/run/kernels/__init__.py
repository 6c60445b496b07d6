"""The transition kernels that a run can drive: compiled statements, tables, and functions."""
