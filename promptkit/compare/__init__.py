"""Compare requests: with the wire, with each other and with another runtime's."""
