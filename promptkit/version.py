"""The release number, where any layer may read it."""

VERSION = "0.2.0"
