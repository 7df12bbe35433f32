"""The harness: datasets, sweeps, records, reports and the command line."""
