"""Tests of a sampler against the joint density of its model."""
