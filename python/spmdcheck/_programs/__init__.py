"""PyTorch's `check_sharded` and `check_module`.

JAX's check shares `constants`, `entry`, `loop`, `places`, `rule`, `saved`, `sketch`, `source` and `text`, so those
import no framework. Each reproducer has a copy of the modules that `script` lists, so those import only each other.
"""
