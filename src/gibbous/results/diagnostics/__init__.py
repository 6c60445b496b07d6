"""What is said of a fit: summaries, the verdict on convergence, and information criteria."""
