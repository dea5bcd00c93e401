"""Secret masking for everything that the kit displays or saves.

`Masker` is the entry point. Each other module is one detector, or one input structure.
`__init__.pyi` lists the public names. Each is imported on first use, since the patterns take 25 ms
to compile.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
