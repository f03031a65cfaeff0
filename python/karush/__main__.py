"""`python -m karush`."""

from karush.cli import main

main()
