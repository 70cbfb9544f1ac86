"""``python -m gpurec`` is the ``gpurec`` command."""

from .cli import main

main()
