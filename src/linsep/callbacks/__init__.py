"""A `linsep.Tracker` for Hugging Face's ``Trainer``, and one for Lightning. Each needs only its own framework."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
