"""Whether memory pays: tasks from history, agents' runs, statistics, and replays of another policy."""
