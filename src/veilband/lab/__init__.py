"""The demo, simulation and the privacy audit."""
