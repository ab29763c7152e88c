from . import errors as errors
from . import gates as gates
from . import lemmas as lemmas
from ._api.accuracy import best_accuracy as best_accuracy
from ._api.hull import split_hull as split_hull
from ._api.measuring import measure as measure
from ._api.measuring import measure_classes as measure_classes
from ._api.measuring import measure_layers as measure_layers
from ._api.verification import verify as verify
from ._models.capturing import capture as capture
from ._models.profiling import profile as profile
from ._models.tracking import Tracker as Tracker
from ._results.accuracy import Accuracy as Accuracy
from ._results.hull import HullSplit as HullSplit
from ._results.profiles import History as History
from ._results.profiles import Profile as Profile
from ._results.separability import ClassResults as ClassResults
from ._results.separability import LayerResults as LayerResults
from ._results.separability import Separability as Separability
from ._storage import load as load
from .errors import FormatError as FormatError
from .errors import InputError as InputError
from .errors import LinsepError as LinsepError
from .errors import MissingExtraError as MissingExtraError
from .errors import ResourceError as ResourceError
from .errors import VerificationError as VerificationError

__version__: str
