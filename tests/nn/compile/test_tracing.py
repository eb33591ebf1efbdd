import pytest
import torch

from rlrun.nn.compile.programs import accelerate
from rlrun.nn.compile.tracing import NotCompilableError, trace


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (lambda x: x.add_(x.sum().item()), "reads a tensor"),
        (lambda x: x.add_(1) if x[0] > 0 else None, "reads a tensor"),
        (lambda x: x.add_(x.tolist()[0]), "reads a tensor"),
        (lambda x: x.add_(torch.randn_like(x)), "random numbers"),
        (lambda x: x.add_(x[x > 0].mean()), "depends on values"),
    ],
)
def test_what_a_compiled_copy_would_get_wrong_is_refused(body, reason):
    x = torch.ones(3)
    with pytest.raises(NotCompilableError, match=reason):
        trace(lambda: body(x))


def test_two_tensors_on_one_numpy_array_are_refused():
    array = torch.zeros(4).numpy()
    x, y = torch.from_numpy(array[:3]), torch.from_numpy(array[1:])
    with pytest.raises(NotCompilableError, match="share a NumPy array"):
        trace(lambda: x.copy_(y + 1))


def test_a_constant_tensor_is_an_input_and_is_never_baked_in(compiler, caplog):
    x = torch.zeros(2)
    accelerate("the first", lambda: x.add_(torch.tensor([1.0, 2.0])), [x], x.device)
    caplog.set_level("INFO", "rlrun")
    caplog.clear()
    accelerate("the second", lambda: x.add_(torch.tensor([1.0, 3.0])), [x], x.device)()
    assert x.tolist() == [1, 3]
    assert "Compiling" not in caplog.text
