"""Random BUGS models, and the oracles that judge what gibbous makes of them."""
