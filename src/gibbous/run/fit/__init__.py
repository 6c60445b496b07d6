"""What a fit is made of: its draws, their labels, and the record of its model and run."""
