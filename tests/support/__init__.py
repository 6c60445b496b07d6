"""What tests in several folders share: oracles, models, and checks that run beside every test."""
