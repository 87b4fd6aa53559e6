"""Why a request looks as it does."""
