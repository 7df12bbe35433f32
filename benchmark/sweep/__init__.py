"""Sweeps: `planner` selects runs, `pools` hosts a `worker` for them, and `runner` connects both."""
