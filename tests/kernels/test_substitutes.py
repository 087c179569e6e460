import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile import get_mode
from pytensor.tensor.basic import Split
from pytensor.tensor.shape import SpecifyShape

from bayesfin.kernels.substitutes import SUBSTITUTES


def substituted(inputs, outputs):
    function = pytensor.function(inputs, outputs, mode=get_mode("NUMBA").including(SUBSTITUTES))
    slow = Split | SpecifyShape
    assert not any(isinstance(node.op, slow) for node in function.maker.fgraph.apply_nodes)
    return function


def test_substitutes_give_the_same_values_and_still_check_shapes():
    x, size = pt.matrix(), pt.lscalar()
    parts = pt.split(pt.specify_shape(x, (2, None)), [1, size, x.shape[1] - 1 - size], axis=1)
    function, value = substituted([x, size], parts), np.arange(12.0).reshape(2, 6)
    for middle in (0, 2):
        expected = np.split(value, [1, 1 + middle], axis=1)
        for part, right in zip(function(value, middle), expected, strict=True):
            np.testing.assert_array_equal(part, right, strict=True)
    with pytest.raises(ValueError, match="another shape"):
        function(value.reshape(3, 4), 1)
