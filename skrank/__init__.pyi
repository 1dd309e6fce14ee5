from . import datasets as datasets
from . import decomposition as decomposition
from . import fairness as fairness
from . import interaction as interaction
from . import preprocessing as preprocessing
from . import ranking as ranking
from . import selection as selection
from . import tl as tl
from .decomposition import ConsensusNMF as ConsensusNMF
from .decomposition import SampledNMF as SampledNMF
from .fairness import BuDROClassifier as BuDROClassifier
from .fairness import BuDRORegressor as BuDRORegressor
from .fairness import FairProjector as FairProjector
from .fairness import ReweighingSampler as ReweighingSampler
from .fairness import RUVDebiaser as RUVDebiaser
from .interaction import InteractionFeatures as InteractionFeatures
from .interaction import InteractionSelector as InteractionSelector
from .preprocessing import LogNormalizer as LogNormalizer
from .ranking import ConsensusSelector as ConsensusSelector
from .ranking import RankAggregator as RankAggregator
from .selection import PanelSelector as PanelSelector
from .selection import RankCorrSelector as RankCorrSelector
from .selection import SPASelector as SPASelector

__version__: str
