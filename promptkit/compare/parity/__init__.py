"""The parity gate: does a runtime send what the native agent sends?"""
