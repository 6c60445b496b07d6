"""What the algebra says of the modes of a posterior."""
