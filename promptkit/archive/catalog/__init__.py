"""The disposable cache of files and threads."""
