"""Saving a fit to netCDF, and loading it again."""

import os
from pathlib import Path

import xarray as xr

from bayesfin.errors import InputError
from bayesfin.files import replace_atomically
from bayesfin.inference.trace import identified, read_spec


def save(idata: xr.DataTree, path: str | os.PathLike[str], *, model: object = None) -> None:
    """Write a fit, with its data and spec, to a netCDF file.

    The file appears only once it is whole, so a failed or interrupted save leaves the old one as
    it was.

    Parameters
    ----------
    idata : DataTree
    path : str or Path
    model : pymc.Model, optional
        The model of a trace from `pm.sample`.

    Examples
    --------
    >>> idata = bf.fit(bf.models.garch(bf.datasets.sp500()), random_seed=1)
    >>> bf.save(idata, "garch.nc")
    >>> bf.load("garch.nc").posterior.equals(idata.posterior)
    True
    """
    # HDF5 can crash when a write to disk fails, so it writes to memory.
    try:
        content = identified(idata, model).to_netcdf(engine="h5netcdf")
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"netCDF can't hold this fit, so nothing was written: {error}") from error
    replace_atomically(Path(path), content)


def load(path: str | os.PathLike[str]) -> xr.DataTree:
    """Read a fit that `save` wrote. Nothing in the file is run or imported.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    xarray.DataTree

    Examples
    --------
    >>> bf.save(bf.fit(bf.models.garch(bf.datasets.sp500()), random_seed=1), "garch.nc")
    >>> bf.forecast(bf.load("garch.nc")).horizon
    1
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        idata = xr.load_datatree(path, engine="h5netcdf")
    except PermissionError:
        raise
    except (KeyError, OSError, RuntimeError, ValueError) as error:
        raise InputError(f"{path} is cut short, damaged or not a netCDF file: {error}") from error
    if read_spec(idata) is None:
        raise InputError(f"{path} was not written by bayesfin.save; open it with xarray instead.")
    return idata
