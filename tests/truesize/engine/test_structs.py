"""Structs by value, complex numbers and __constant__ variables, in a run and in a trace."""

import random
import re

import numpy as np
import pytest
import torch

import workbook as wb
from tests.support.kernel_cases import FILES, options
from truesize import InputError, launch_at
from workbook.display import magics

MATRIX = wb.Kernel("""#include <cuda_fp16.h>
struct Base { char tag; };
struct Matrix : Base { int width; const float* elements; static constexpr int rank = 2; };
struct alignas(32) Job { Matrix from; half scale[2]; double2 shift; float* to[2]; };
__global__ void k(dim3 shape, Job job, int stride, float* last) {
    const int at = shape.y * stride;
    job.to[1][0] = job.from.elements[job.from.width] * float(job.scale[1]) + job.shift.y + job.from.tag;
    *last = at + shape.z + (job.to[0] == nullptr);
}""")


def matrix_launch(out, width=2, stride=5, elements=None):
    elements = np.array([1, 2, 3], "float32") if elements is None else elements
    job = {"from": ((7,), width, elements), "scale": [0, 0.5], "shift": 10j, "to": (None, out)}
    return wb.Launch(MATRIX, 1, 1, [(1, 2, 3), job, stride, wb.Buffer("float32", 1)])


def test_a_struct_takes_a_tuple_or_a_dict_and_its_arrays_change_in_place():
    out = torch.zeros(1)
    run = wb.run(matrix_launch(out))
    assert [each.tolist() for each in run.outputs] == [[1, 2, 3], [18.5], [14]] and out.item() == 18.5


def test_a_trace_follows_a_struct_and_changes_no_array():
    out = np.zeros(1, "float32")
    assert wb.trace(matrix_launch(out)) and out == 0
    assert "the buffer in job has 3 elements" in wb.trace(matrix_launch(out, width=3)).verdict


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"width": 2**31}, "Argument 2.from.width: 2147483648 does not fit int32"),
        ({"width": (1, 2)}, "Argument 2.from.width holds 1 numbers, but got 2"),
        (
            {"elements": np.zeros(3)},
            "Argument 2.from.elements of cell is float32*, but the array holds float64",
        ),
        ({"elements": 5}, "so it needs a buffer or an array"),
    ],
)
def test_a_wrong_member_is_named(options, told):
    with pytest.raises(InputError, match=re.escape(told)):
        wb.run(matrix_launch(np.zeros(1, "float32"), **options))


def test_random_structs_arrive_whole():
    rng = random.Random(17)
    kinds = ["int8_t", "uint16_t", "int", "int64_t", "float", "double", "bool"]
    places = []

    def struct(path, depth):
        """Its declaration and its value."""
        members, values = [], []
        for name in "abcd"[: rng.randint(1, 4)]:
            if depth and rng.random() < 0.4:
                kind, value = struct(f"{path}.{name}", depth - 1)
            else:
                kind = rng.choice(kinds)
                value = 1 if kind == "bool" else len(places) + 2
                places.append((f"{path}.{name}", value))
            members.append(f"{kind} {name};")
            values.append(value)
        return f"struct {{ {' '.join(members)} }}", tuple(values)

    made = [struct(f"s{i}", 2) for i in range(8)]
    types = "".join(f"typedef {kind} S{i};\n" for i, (kind, _) in enumerate(made))
    stores = "".join(f"*out++ = {path};" for path, _ in places)
    parameters = "".join(f"S{i} s{i}, " for i in range(8))
    kernel = wb.Kernel(f"{types}__global__ void k({parameters}double* out) {{ {stores} }}")
    launch = wb.Launch(kernel, 1, 1, [*(value for _, value in made), wb.Buffer("float64", len(places))])
    assert wb.run(launch).outputs[0].tolist() == [value for _, value in places]
    assert wb.trace(launch)


@pytest.mark.parametrize(("dtype", "kind"), [(torch.complex64, "float2"), (torch.complex128, "double2")])
def test_complex_tensors_change_in_place(dtype, kind):
    kernel = wb.Kernel(f"__global__ void k({kind}* z, {kind} by) {{ z[threadIdx.x].y *= by.y; }}")
    z = torch.tensor([1 + 2j, 3 - 4j], dtype=dtype)
    wb.run(wb.Launch(kernel, 1, 2, [z, 2j]))
    filled = wb.Launch(kernel, 1, 2, [wb.Buffer(dtype, 2, fill=1 + 1j), (0, 3)])
    assert z.tolist() == [1 + 4j, 3 - 8j] and wb.run(filled).outputs[0].tolist() == [1 + 3j] * 2
    assert wb.trace(filled)


FILTER = wb.Kernel("""__constant__ float weights[2][2];
namespace tuned { __constant__ int stride; }
struct Range { short from, to; };
static __constant__ Range ranges[2];
__global__ void k(float* out) { out[ranges[1].to * tuned::stride / 4] = weights[1][0]; }""")


def filter_launch(stride, **others):
    constants = {"weights": torch.tensor([[1, 2], [3, 4]]), "stride": stride, "ranges": [(0, 0), (1, 4)]}
    return wb.Launch(FILTER, 1, 1, [wb.Buffer("float32", 3)], constants=constants | others)


def test_constants_get_their_values_in_a_run_and_in_a_trace():
    assert [wb.run(filter_launch(stride)).outputs[0].tolist() for stride in (1, 2)] == [[0, 3, 0], [0, 0, 3]]
    assert wb.trace(filter_launch(2)) and "4 * 536870912" in wb.trace(filter_launch(2**29)).verdict
    with pytest.raises(InputError, match=r"no __constant__ called 'wieghts'. It has: .*weights"):
        wb.run(filter_launch(1, wieghts=1))


def test_a_trace_takes_pointers_each_and_numbers_in_tensors():
    kernel = wb.Kernel("__global__ void k(int* x, int at, int by) { x[at] = at * by; }")
    buffer, by = wb.Buffer("int32", 8), torch.tensor(2**29)
    assert wb.trace(wb.Launch(kernel, 1, 1, [buffer.at(16), wb.Each([0, 3]), by]))
    assert "has 8 elements" in wb.trace(wb.Launch(kernel, 1, 1, [buffer.at(16), wb.Each([0, 4]), 1])).verdict
    assert "4 * 536870912" in wb.trace(wb.Launch(kernel, 1, 1, [buffer, wb.Each([0, 4, 1]), by])).verdict


@pytest.mark.slow
@pytest.mark.parametrize("path", [path for path in FILES if path.stem == "bug"], ids=lambda x: x.parent.name)
def test_a_trace_finds_each_fault_at_the_checkers_first_bad_size(path):
    launch, _, (n, _) = options(path)
    name = launch.pop("kernel")
    assert not wb.trace(launch_at(n, wb.Kernel(path), **launch, name=name))


def test_watch_does_not_reorder_what_the_kernel_reads():
    copy = wb.Kernel("__global__ void k(const int* x, int* out) { out[threadIdx.x] = x[threadIdx.x]; }")
    x = np.array([10, 20, 30, 40], "int32")
    run = wb.run(wb.Launch(copy, 1, 4, [wb.Buffer(x, watch=[3, 2, 1, 1]), wb.Buffer("int32", 4)]))
    assert [each.tolist() for each in run.outputs] == [[40, 30, 20, 20], [10, 20, 30, 40]]
    with pytest.raises(InputError, match="for every element in order, or for the watched ones"):
        wb.Buffer("int32", 4, x, watch=[3, 2, 1, 0])


def test_a_cpp_function_may_take_references():
    cells, total = {}, np.array([1])
    magics.cpp(cells, "sums", "int add(const int8_t& a, int64_t& total) { total += a; return a; }")
    assert cells["sums"].add(-3, total) == -3 and total == -2
