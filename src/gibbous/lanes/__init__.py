"""Vector machine code in which each SIMD lane is one chain. The only user of llvmlite."""
