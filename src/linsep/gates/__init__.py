"""What a gated activation, rho(x) = x sigma(x), does to the separability of one's own data.

The theory is that of Wei, Qi and Shen (arXiv 2606.08721, sections 3.6 and 3.7), and its results keep their numbers.
Names load on first use. ``__init__.pyi`` lists them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
