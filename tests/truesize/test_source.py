"""The reading of C++ that comes before the compiler."""

import doctest

import pytest

from truesize import source


def test_the_examples_in_its_docstrings():
    results = doctest.testmod(source)
    assert results.attempted and not results.failed


@pytest.mark.parametrize(
    ("operands", "is_fence"),
    [("", True), (' ::: "memory"', True), (' : "+r"(x)', True), (' : "=r"(x) : "0"(y)', False)],
)
def test_an_empty_asm_is_dropped_only_if_it_sets_nothing(operands, is_fence):
    plain = source.for_cpu(f'__global__ void k(int x, int y) {{ asm volatile(""{operands}); }}')
    assert "asm" not in plain and ("inline_ptx" not in plain) == is_fence
