"""The place from which `promptkit` still takes the parity gate."""

from promptkit.compare.parity.run import assert_parity as assert_parity
from promptkit.compare.parity.run import parity as parity
