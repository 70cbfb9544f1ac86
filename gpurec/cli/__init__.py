"""The command line. Each command imports its analysis when it runs, so that start-up is short."""

from .app import app, main

__all__ = ["app", "main"]
