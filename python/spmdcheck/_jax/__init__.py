"""JAX's `check_sharded`. Nothing here imports PyTorch.

Each reproducer has a copy of the modules that `script` lists, so those import only each other.
"""
