"""A person's work on a run: answers, audits and their store. `session.Session` is the way in."""
