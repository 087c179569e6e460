from .classical import fama_macbeth as fama_macbeth
from .classical import grs as grs
from .classical import least_squares as least_squares
from .efficiency import certainty_equivalent_gain as certainty_equivalent_gain
from .efficiency import inefficiency as inefficiency
from .pricing import performance as performance
from .pricing import pricing_odds as pricing_odds
from .pricing import weights_by_belief as weights_by_belief
