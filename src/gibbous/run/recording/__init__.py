"""What is computed once a draw and not once a sweep: predictions and log likelihoods."""
