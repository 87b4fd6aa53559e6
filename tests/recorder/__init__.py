"""Tests of the recorder, and the loopback servers they share."""
