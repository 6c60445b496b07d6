"""From the factors that mention an unknown to its full conditional, with the steps taken."""
