"""One full conditional: its working, its value at a state, and the marking of an answer."""
