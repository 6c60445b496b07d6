"""Each input language and data format, into statements and arrays."""
