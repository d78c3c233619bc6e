"""`check_sharded` and `check_module`. Every module here imports torch.

Each reproducer has a copy of `arithmetic`, `pieces`, `run` and `compare`, so those import only each other.
"""
