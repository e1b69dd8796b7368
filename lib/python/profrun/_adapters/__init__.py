"""A module or package for each framework. _profrun_startup.py says when each is installed."""
