import pandas as pd

from bayesfin.display import Summary


def test_headings_of_several_words_stay_apart():
    table = pd.DataFrame({"share of dates": [0.5], "last date": [0.25]})
    assert "share of dates  last date" in Summary("Regimes", table=table).text()
