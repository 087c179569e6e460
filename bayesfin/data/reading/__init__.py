"""Files in, a float table on ascending dates out.

`delimited` and `workbooks` make grids of cells, and `layout`, `header` and `sideways` find the
tables in them. `dates`, `numbers` and `identifiers` read the cells, `frames` builds the DataFrame
and `files` joins several.
`holdings` reads a table of names and amounts from the same grids.
"""

from bayesfin.data.reading.files import MAX_FILE_BYTES, read_table

__all__ = ["MAX_FILE_BYTES", "read_table"]
