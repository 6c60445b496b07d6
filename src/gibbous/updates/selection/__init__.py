"""Variable selection: moving each indicator together with its coefficient."""
