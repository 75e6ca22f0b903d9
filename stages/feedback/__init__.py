"""A person's work: answers, edits and audits, and what they change.

`store` keeps them, and `session` is the way in for the API, the commands and the app. The stages `edits` and
`resolving` hand them to the other stages as tables, so none of those imports this package.
"""
