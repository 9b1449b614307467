"""Times sankan against its peers and the machine's limits. bench.py is the command."""
