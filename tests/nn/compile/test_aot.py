import pytest
import torch

from rlrun.nn.compile import aot
from rlrun.nn.compile.programs import accelerate
from tests.support.program import lacking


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
    with pytest.raises(aot.NotCompilableError, match=reason):
        aot.trace(lambda: body(x))


def test_a_constant_tensor_is_an_input_and_is_never_baked_in():
    x = torch.zeros(2)
    first, second = (aot.trace(lambda n=n: x.add_(torch.tensor([1.0, n]))) for n in (2.0, 3.0))
    assert first.key() == second.key()
    x.zero_()
    first.graph(*second.inputs)
    assert x.tolist() == [1, 3]


def test_an_operation_that_the_compiler_calls_back_for_works_from_the_cache():
    if not aot.compiler_version():
        lacking("no C++ compiler")
    x, out = torch.tensor([[2.0, 0.0], [0.0, 3.0]]), torch.zeros(2)
    for _ in range(2):
        program = accelerate("it", lambda: out.copy_(torch.linalg.eigvalsh(x)), [out], x.device)
    assert out.tolist() == [0, 0]
    program()
    assert out.tolist() == [2, 3]
