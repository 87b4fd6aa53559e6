"""What an agent runtime calls while it runs."""
