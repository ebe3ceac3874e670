"""Coding agents: connecting their clients, and answering the hooks that they call.

A hook starts in `cli/agent_hook.py`, and goes through these modules:

1. `clients` turns the client's payload into an `events.Event`.
2. `fast_path` ends the hook if it can tell, without opening the store, that there is nothing to say.
3. `hooks` asks git what a command wrote (`shell_edits`), and opens the store.
4. `moments` collects the lessons that the event brings up, with the help of `findings` and `cures`.
5. `turn` asks `serving.policy` which of them to serve, delivers the answer, and notes what the agent now has.
"""
