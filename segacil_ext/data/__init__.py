"""A data set that is drawn, for the demo and the tests."""
