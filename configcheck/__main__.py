"""`python -m configcheck`."""

from configcheck.commands.main import main

main()
