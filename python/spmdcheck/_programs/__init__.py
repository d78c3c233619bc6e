"""`check_sharded` and `check_module`. Every module here imports torch.

Each reproducer has a copy of the modules that `script` lists, so those import only each other.
"""
