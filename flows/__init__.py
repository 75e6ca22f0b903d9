"""The top: the whole configuration, the Prefect flow, the Python API and the command line."""
