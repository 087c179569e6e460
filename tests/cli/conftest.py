import pytest

import bayesfin as bf
from bayesfin.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bf.datasets.industries().iloc[-120:, :4].to_csv("returns.csv")

    def command(line, code=0):
        with pytest.raises(SystemExit) as exit_:
            main(line.split())
        out, err = capsys.readouterr()
        assert exit_.value.code == code, err
        return out, err

    return command
