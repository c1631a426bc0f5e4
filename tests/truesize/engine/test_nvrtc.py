"""Real NVRTC compiles, which need no driver."""

import os
import re

import pytest

pytest.importorskip("cuda.bindings", reason="NVIDIA's packages exist only on Linux")

from truesize.code import Kernel
from truesize.engine import signature
from truesize.engine.cpu import clang, compiler
from truesize.engine.cuda import nvrtc, wheels
from truesize.errors import CompileError, WorkbookError

ARCH = "sm_75"


def parameters(text, name=None):
    return [str(p) for p in signature.read(nvrtc.compile_kernel(Kernel(text), name, ARCH).image)[1]]


def message(text, name=None):
    with pytest.raises(CompileError) as raised:
        nvrtc.compile_kernel(Kernel(text, "my cell"), name, ARCH)
    return str(raised.value)


def test_parameter_types_are_those_of_the_cpu():
    kernel = Kernel(
        "__global__ void k(const float* __restrict__ a, int64_t b, size_t c, bool d, char e, uint8_t* f) {}"
    )
    on_gpu = signature.read(nvrtc.compile_kernel(kernel, None, ARCH).image)
    assert on_gpu == signature.read(compiler.build_kernel(kernel, None))
    assert [str(p) for p in on_gpu[1]] == ["float32*", "int64", "uint64", "bool", "char", "uint8*"]


def test_template_instances_are_told_apart():
    text = "namespace ops { template <class T, class I> __global__ void k(T* p, I n) { p[n] = 0; } }"
    assert parameters(text, "k<float, int>") == ["float32*", "int32"]
    assert parameters(text, "k<double,\n uint64_t>") == ["float64*", "uint64"]
    assert nvrtc.compile_kernel(Kernel(text), "k<float, int>", ARCH).symbol == "_ZN3ops1kIfiEEvPT_T0_"


@pytest.mark.parametrize(
    ("start", "symbol"),
    [('extern "C" __global__ void k', "k"), ("static __global__ void norm", "_Z4normPi")],
)
def test_the_symbol_is_the_kernels(start, symbol):
    assert nvrtc.compile_kernel(Kernel(start + "(int* p) {}"), None, ARCH).symbol == symbol


def test_halves_come_from_the_wheel():
    text = """#include <cuda_fp16.h>
        #include <cuda_bf16.h>
        __global__ void k(half* a, const __nv_bfloat16* b, __half c) { *a = c + half(float(*b)); }"""
    assert parameters(text) == ["float16*", "bfloat16*", "float16"]


@pytest.mark.parametrize(
    ("header", "body"),
    [
        ("cooperative_groups.h", "*p = cooperative_groups::this_thread_block().thread_rank();"),
        ("cuda/std/limits", "*p = cuda::std::numeric_limits<int>::max();"),
        ("cub/warp/warp_reduce.cuh", "__shared__ cub::WarpReduce<int>::TempStorage t; *p = sizeof t;"),
    ],
)
def test_nvidias_device_libraries_compile(header, body):
    assert parameters(f"#include <{header}>\n__global__ void k(int* p) {{ {body} }}") == ["int32*"]


def test_the_preludes_limits_have_the_values_and_types_of_the_cpu():
    prelude = (nvrtc.INCLUDE / nvrtc.PRELUDE).read_text()
    # Under other names, the prelude's macros stand beside the C library's for clang to compare.
    macros = re.findall(r"^#define ((?!NAN|HUGE|INFINITY)\w+) (.*)", prelude, re.M)
    checks = [f"static_assert(({n}) == ({v}) && __is_same(decltype({n}), decltype({v})));" for n, v in macros]
    assert len(checks) > 40
    clang.run(
        "#include <wb/call.h>\n" + "\n".join(checks), ["-xc++", "-c", "-D_GNU_SOURCE"], "x86_64-linux-gnu"
    )


def test_a_cell_has_the_same_names_on_both_back_ends():
    headers = (
        "cstdint stdint.h cstddef climits cfloat cmath math.h cassert cstdio limits type_traits algorithm"
    )
    body = """
        constexpr float lowest = -INFINITY;
        int twice(int x) { return 2 * x; }
        static_assert(std::numeric_limits<int64_t>::min() == INT64_MIN);
        static_assert(std::numeric_limits<uint32_t>::max() == UINT32_MAX);
        static_assert(std::numeric_limits<int8_t>::max() == 127);
        static_assert(std::numeric_limits<float>::lowest() == -FLT_MAX);
        static_assert(std::is_same_v<std::make_unsigned_t<int64_t>, std::size_t>);
        static_assert(std::is_signed_v<const int> && std::is_unsigned<uint8_t>::value);
        static_assert(std::clamp(9, 1, 5) == 5 && std::min(1, 2) == 1 && std::max(1, 2) == 2);
        __global__ void k(float* p, std::int32_t n) {
            assert(n < INT_MAX);
            printf("%d", twice(n));
            *p = std::isnan(*p) ? lowest : std::sqrt(*p) + NAN + float((__int128)n * n >> 70);
        }"""
    kernel = Kernel("".join(f"#include <{name}>\n" for name in headers.split()) + body)
    compiler.check_syntax(kernel)
    assert parameters(kernel.source) == ["float32*", "int32"]


def test_every_shim_header_compiles():
    includes = "".join(
        f"#include <{name}>\n" for name in [*os.listdir(nvrtc.INCLUDE), *nvrtc.EMPTY_HEADERS.split()]
    )
    text = includes + "#include <cuda_fp16.h>\n__global__ void k(half* p) { std::swap(p[0], p[1]); }"
    assert parameters(text) == ["float16*"]


def test_host_code_is_dropped():
    text = """#include <cuda_runtime.h>
        #include <cuda.h>
        #include <iostream>
        __global__ void k(int* p) {}
        int main() { k<<<1, 1>>>(nullptr); std::cout << cudaDeviceSynchronize(); }"""
    assert parameters(text) == ["int32*"]


def test_an_error_names_the_cell_and_its_line():
    text = "int main() {\n}\n__global__ void k() {\n  nope = 1;\n}"
    assert message(text).splitlines()[0] == 'my cell, line 4: error: identifier "nope" is undefined'
    assert "compilation" not in message(text)
    assert message("\n#include <absent>\n__global__ void k() {}").startswith("my cell, line 2: error: cannot")


def test_a_template_is_checked_when_it_is_named():
    text = "template <class T> __global__ void k(T* p) {\n T::f(); }"
    nvrtc.check_syntax(Kernel(text), ARCH)
    assert message(text, "k<int>").startswith("my cell, line 2: error")
    assert message(text, "k<flot>") == 'the kernel\'s name: error: identifier "flot" is undefined'


def test_the_assemblers_refusal_is_shown():
    text = "__global__ void k(int* p) { __shared__ int a[99999]; a[p[0]] = 1; p[1] = a[p[2]]; }"
    assert "too much shared data" in message(text)


def test_compiled_code_is_cached_for_each_architecture(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBOOK_CACHE", str(tmp_path))
    kernel = Kernel("__global__ void cached(int* p) { *p = 1; }")
    first = nvrtc.compile_kernel(kernel, None, "sm_75")
    assert nvrtc.compile_kernel(kernel, None, "sm_120").image != first.image
    monkeypatch.setattr(nvrtc, "_run_nvrtc", None)
    assert nvrtc.compile_kernel(kernel, None, "sm_75") == first


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setattr(wheels, "COMPILERS", dict.fromkeys([12, 13], "absent.so"))
    with pytest.raises(WorkbookError, match=r"NVRTC compiler of CUDA 1. is not installed .*pip install"):
        wheels.compiler()


def test_a_header_beside_the_kernel_is_found_and_may_change(tmp_path):
    kernel = Kernel('#include "mine.cuh"\n__global__ void k(Number* p) {}', include_folder=tmp_path)
    for number, expected in (("float", "float32*"), ("short", "int16*")):
        (tmp_path / "mine.cuh").write_text(f"using Number = {number};")
        assert str(signature.read(nvrtc.compile_kernel(kernel, None, ARCH).image)[1][0]) == expected
    (tmp_path / "mine.cuh").write_text("\nusing Number = flot;")
    with pytest.raises(CompileError, match=r"^mine\.cuh, line 2: error"):
        nvrtc.compile_kernel(kernel, None, ARCH)


def test_a_missing_return_is_an_error_and_an_unused_variable_is_not():
    text = "int f(int x) { int unused; if (x) return 1; }\n__global__ void k(int* p) { *p = f(*p); }"
    assert "missing return" in message(text) and "never referenced" not in message(text)
