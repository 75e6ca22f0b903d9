"""How stages run: the stage type, artifacts, cache keys, the run folder, shards and encoders."""
