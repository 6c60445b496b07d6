"""What a run gives: draws, fits, their storage and their diagnostics. Nothing here runs chains."""
