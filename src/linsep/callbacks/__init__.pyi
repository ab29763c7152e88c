from ._lightning import LightningTracker as LightningTracker
from ._trainer import TrainerTracker as TrainerTracker
