"""Checks a Triton wrapper or a CUDA file against a reference in PyTorch.

A reproducer has a copy of values.py, arithmetic.py, run.py and compare.py, so those import nothing else of ours.
"""
