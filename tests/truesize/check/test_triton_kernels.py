"""Small Triton kernels, one for each rule of the checker, with answers worked out from their arithmetic."""

import pytest

triton = pytest.importorskip("triton")

import torch  # noqa: E402
import triton.language as tl  # noqa: E402
from triton.language.extra import libdevice  # noqa: E402
from triton.tools.tensor_descriptor import TensorDescriptor  # noqa: E402

from workbook import cdiv  # noqa: E402
from workbook.display.reports import check_triton  # noqa: E402

ROWS = 2**31 // 4096 + 1  # the first count of rows of 4096 whose last starts at 2**31
OVERFLOW = "signed-overflow"


def new(*shape, dtype=torch.int8):
    return torch.empty(*shape, dtype=dtype, device="cuda")


@triton.jit
def flat(x, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + offsets, 1, mask=offsets < n)


@triton.jit
def guarded_by_cdiv(x, n, BLOCK: tl.constexpr):
    block = tl.program_id(0).to(tl.int64)
    if block < tl.cdiv(n, BLOCK):
        offsets = block * BLOCK + tl.arange(0, BLOCK)
        tl.store(x + offsets, 1, mask=offsets < n)


@triton.jit
def row_starts(x, stride):
    tl.store(x + tl.program_id(0) * stride, 1)


@triton.jit
def annotated_wide(x, stride: tl.int64):
    tl.store(x + tl.program_id(0) * stride, 1)


@triton.jit
def annotated_narrow(x, n: tl.int32):
    tl.store(x + n - 1, 1)


@triton.jit
def masked_rows(x, n, stride, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + rows * stride, 1, mask=rows < n)


@triton.jit
def share_of_rows(x, n, stride, share, WIDE: tl.constexpr):
    program = tl.program_id(0)
    if WIDE:
        program = program.to(tl.int64)
    for row in range(program * share, tl.minimum(program * share + share, n)):
        tl.store(x + row * stride, 1)


@triton.jit
def grid_stride(x, n, stride):
    for row in range(tl.program_id(0), n, tl.num_programs(0)):
        tl.store(x + row * stride, 1)


@triton.jit
def grid_stride_while(x, n, stride, WIDE: tl.constexpr):
    row = tl.program_id(0)
    if WIDE:
        row = row.to(tl.int64)
    while row < n:
        tl.store(x + row * stride, 1)
        row += tl.num_programs(0)


@triton.jit
def carried_offset(x, n, stride):
    offset = 0
    for _ in range(n):
        tl.store(x + offset, 1)
        offset += stride


@triton.jit
def ring(x, n):
    slot = 0
    for _ in range(n):
        tl.store(x + slot, 1)
        slot = (slot + 1) % 5


@triton.jit
def counter_wraps(x, n):
    for start in range(0, n, 1024):
        tl.store(x + start, 1)


@triton.jit
def early_return(x, n, stride):
    row = tl.program_id(0)
    if row >= n:
        return
    tl.store(x + row * stride, 1)


@triton.jit
def block_pointer(x, n, stride, BLOCK: tl.constexpr):
    start = (tl.program_id(0) * BLOCK, 0)
    tile = tl.make_block_ptr(x, (n, 4096), (stride, 1), start, (BLOCK, BLOCK), (1, 0))
    tl.store(tile, tl.zeros((BLOCK, BLOCK), tl.int8), boundary_check=(0, 1))


@triton.jit
def descriptor(x, n, stride, BLOCK: tl.constexpr):
    tiles = tl.make_tensor_descriptor(x, (n, 4096), (stride, 1), (BLOCK, BLOCK))
    tiles.store([tl.program_id(0) * BLOCK, 0], tl.zeros((BLOCK, BLOCK), tl.int8))


@triton.jit
def host_descriptor(tiles, x, stride):
    tiles.store([tl.program_id(0), 0], tl.zeros((1, 16), tl.int8))
    tl.store(x + tl.program_id(0) * stride, 1)


@triton.jit
def paged(x, table, stride):
    tl.store(x + tl.load(table + tl.program_id(0)) * stride, 1)


@triton.jit
def through_pointers(pointers, stride):
    x = tl.load(pointers + tl.program_id(1)).to(tl.pointer_type(tl.int8))
    tl.store(x + tl.program_id(0) * stride, 1)


@triton.jit
def philox(x, seed, BLOCK: tl.constexpr):
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + offsets, tl.randint(seed, offsets).to(tl.int32))


@triton.jit
def multiplicative_hash(buckets):
    tl.store(buckets + (tl.program_id(0) * 1103515245 >> 24 & 255), 1)


@triton.jit
def in_unsigned(x, stride):
    tl.store(x + tl.program_id(0).to(tl.uint32) * stride.to(tl.uint32), 1)


@triton.jit
def narrowed(x, stride):
    tl.store(x + (tl.program_id(0).to(tl.int64) * stride).to(tl.int32), 1)


@triton.jit
def cancelling(x, stride):
    row = tl.program_id(0)
    tl.store(x + (row * stride - row * (stride - 1)), 1)


@triton.jit
def no_mask(x, BLOCK: tl.constexpr):
    tl.store(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 1)


@triton.jit
def folded_constants(x):
    tl.store(x + tl.program_id(0) * 65536 * 65536, 1)


@triton.jit
def ignored(out, stride):
    tl.store(out, tl.program_id(0) * stride)  # workbook: ignore


@triton.jit
def stores_its_offset(out, stride):
    tl.store(out + tl.program_id(0), tl.program_id(0) * stride)


@triton.jit
def mean(total, rows, columns):
    tl.store(total, tl.load(total) / (rows * columns))


@triton.jit
def through_a_float(x, scale, stride, WIDE: tl.constexpr):
    row = libdevice.floor(tl.program_id(0) * scale).to(tl.int64 if WIDE else tl.int32)
    tl.store(x + row * stride, 1)


@triton.jit
def binary_search(x, starts, count, stride):
    low, high = 0, count
    while high - low > 1:
        middle = (low + high) // 2
        if tl.load(starts + middle) <= tl.program_id(0):
            low = middle
        else:
            high = middle
    tl.store(x + low * stride, 1)


@triton.jit
def reversed_rows(table, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(table + offsets, n - 1 - offsets, mask=offsets < n)


@triton.jit
def claim_slots(counter, slots, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    slot = tl.atomic_add(counter + offsets * 0, 1, mask=offsets < n)
    tl.store(slots + offsets, slot, mask=offsets < n)


@triton.jit
def prefix_sums(lengths, ends, BLOCK: tl.constexpr):
    tl.store(ends + tl.arange(0, BLOCK), tl.cumsum(tl.load(lengths + tl.arange(0, BLOCK))))


@triton.jit
def argmax(scores, best):
    tl.store(best + tl.program_id(0), tl.argmax(tl.load(scores + tl.arange(0, 8)), 0))


@triton.jit
def spin_lock(lock, x):
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(x + tl.program_id(0), 1)
    tl.atomic_xchg(lock, 0)


@triton.jit
def asserts(x, n):
    tl.device_assert(n <= 5000, "too many")
    tl.store(x, 1)


@triton.jit
def assembly(x):
    tl.inline_asm_elementwise("st.global.b8 [$1], 0;", "=r,l", [x], tl.int32, is_pure=False, pack=1)


@triton.jit
def odd_tile(x):
    tl.store(x + tl.arange(0, 3), 1)


@triton.autotune([triton.Config({"BLOCK": 16}), triton.Config({"BLOCK": 128})], key=[])
@triton.heuristics({"EVEN": lambda args: args["n"] % args["BLOCK"] == 0})
@triton.jit
def tuned(x, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    offsets = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + offsets, 1, mask=None if EVEN else offsets < n)


@triton.autotune([triton.Config({"BLOCK": size}) for size in (3, 16, 24)], key=[])
@triton.heuristics({"LAST": lambda args: args["n"] - 1})
@triton.jit
def tuned_with_odd_tiles(x, n, LAST, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    tl.store(x + offsets, 1, mask=offsets <= LAST)


@triton.autotune([triton.Config({"BLOCK": 16}), triton.Config({"BLOCK": 32})], key=[])
@triton.jit
def adds_one(count, BLOCK: tl.constexpr):
    tl.store(count, tl.load(count) + 1)


def counts_its_launches(n):
    count = torch.zeros(1, dtype=torch.int32, device="cuda")
    adds_one[(1,)](count)
    paged[(1,)](new(2, 16), count, 16)


@triton.jit
def needs_a_large_tile(x, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK >= 16)
    tl.store(x, 1)


@torch.library.custom_op("workbook_tests::rows", mutates_args=())
def custom_operator(x: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    row_starts[(len(x),)](out, out.stride(0))
    return out


class BreaksBackwards(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        annotated_wide[(len(x),)](x, x.stride(0))
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        assert gradient.is_cuda
        row_starts[(len(gradient),)](gradient, gradient.stride(0))
        return gradient


def asks_about_the_device(n):
    lengths = torch.tensor([1, n], device="cuda")
    x = new(int(lengths.max().item()), 4096)
    assert x.is_cuda and x.device.type == "cuda" and x.device == lengths.device
    with torch.cuda.device(x.device), torch.cuda.stream(torch.cuda.Stream()):
        row_starts[(len(x),)](x, x.stride(0))


def keeps_the_compiled_kernel(n):
    x = new(n, 4096)
    compiled = row_starts.warmup(x, 4096, grid=(1,))
    compiled._init_handles()
    compiled[(n, 1, 1)](x, 4096)


def with_a_host_descriptor(n):
    x = new(n, 4096)
    host_descriptor[(n,)](TensorDescriptor.from_tensor(x, [1, 16]), x, 4096)


def with_a_table_of_pointers(n):
    tensors = [new(n, 4096), new(n, 4096)]
    through_pointers[(n, 2)](torch.tensor([x.data_ptr() for x in tensors], device="cuda"), 4096)


def after_a_kernel_fills_the_table(n, dtype=torch.int32):
    table = new(n, dtype=dtype)
    reversed_rows[(cdiv(n, 256),)](table, n, 256)
    paged[(n,)](new(n, 2**18), table, 2**18)


def after_atomics_fill_the_table(n):
    slots = new(n, dtype=torch.int32)
    claim_slots[(cdiv(n, 64),)](torch.zeros(1, dtype=torch.int32, device="cuda"), slots, n, 64)
    paged[(n,)](new(n, 2**18), slots, 2**18)


def after_the_host_reads_a_table(n):
    ends = new(4, dtype=torch.int32)
    prefix_sums[(1,)](torch.full((4,), n, dtype=torch.int32, device="cuda"), ends, 4)
    rows = ends[-1].item()
    row_starts[(rows,)](new(rows, 4096), 4096)


def with_an_inverse_permutation(n):
    order = torch.randperm(n, device="cuda")
    inverse = torch.empty(n, dtype=torch.int32, device="cuda")
    inverse[order] = torch.arange(n, dtype=torch.int32, device="cuda")
    paged[(n,)](new(n, 2**18), inverse, 2**18)


def after_an_argmax(n):
    best = new(n, dtype=torch.int32)
    argmax[(n,)](new(8, dtype=torch.float32), best)
    paged[(n,)](new(8, 16), best, 16)


def sized_by_unknown_data(n):
    rows = int(new(n, dtype=torch.int32).max())
    annotated_wide[(rows,)](new(rows, 4096), 4096)


def in_chunks(n):
    x = new(n, 4096)
    for start in range(0, n, 2**18):
        row_starts[(min(2**18, n - start),)](x[start:], 4096)


def only_multiples_of_16(n):
    assert n % 16 == 0
    row_starts[(n,)](new(n, 4096), 4096)


def refuses_large_sizes(n, most):
    if n > most:
        raise ValueError("too many rows")
    row_starts[(n,)](new(n, 4096), 4096)


def ids(n, count, **options):
    return torch.randint(0, n, (count,), device="cuda", **options)


def floats(*shape):
    return torch.empty(*shape, device="cuda", requires_grad=True)


FAULTS = {
    "flat offsets": (lambda n: flat[(cdiv(n, 1024),)](new(n), n, 1024), 2**31 + 1, OVERFLOW),
    "only while n is 32-bit": (
        lambda n: guarded_by_cdiv[(cdiv(n, 1024),)](new(n), n, 1024),
        2**31 - 1023,
        OVERFLOW,
    ),
    "only while a stride is 32-bit": (
        lambda n: row_starts[(3,)](new(3, 3 * n), 3 * n),
        cdiv(2**30, 3),
        OVERFLOW,
    ),
    "masked lanes do not count": (
        lambda n: masked_rows[(cdiv(n, 128),)](new(n, 5000), n, 5000, 128),
        cdiv(2**31, 5000) + 1,
        OVERFLOW,
    ),
    "loop in 32 bits": (
        lambda n: share_of_rows[(132,)](new(n, 4096), n, 4096, cdiv(n, 132), False),
        ROWS,
        OVERFLOW,
    ),
    "grid-stride loop": (lambda n: grid_stride[(132,)](new(n, 4096), n, 4096), ROWS, OVERFLOW),
    "grid-stride loop, large grid": (lambda n: grid_stride[(65535,)](new(n, 4096), n, 4096), ROWS, OVERFLOW),
    "while loop": (lambda n: grid_stride_while[(132,)](new(n, 4096), n, 4096, False), ROWS, OVERFLOW),
    "carried offset": (lambda n: carried_offset[(1,)](new(n, 4096), n, 4096), ROWS, OVERFLOW),
    "loop counter": (lambda n: counter_wraps[(1,)](new(n), n), 2**31 - 1023, OVERFLOW),
    "grid with idle programs": (lambda n: early_return[(3 * n,)](new(n, 4096), n, 4096), ROWS, OVERFLOW),
    "32-bit page table": (
        lambda n: paged[(8,)](new(n, 16384), ids(n, 8, dtype=torch.int32), 16384),
        131073,
        OVERFLOW,
    ),
    "large arange": (
        lambda n: paged[(n,)](new(n, 100), torch.arange(n, device="cuda").int(), 100),
        cdiv(2**31, 100) + 1,
        OVERFLOW,
    ),
    "large table from arithmetic": (
        lambda n: paged[(n,)](new(2 * n, 64), (2 * torch.arange(n).cuda() + 1).int(), 64),
        2**24 + 1,
        OVERFLOW,
    ),
    "unsigned": (lambda n: in_unsigned[(n,)](new(n, 4096), 4096), 2**20 + 1, "unsigned-wrap"),
    "narrowing": (lambda n: narrowed[(n,)](new(n, 4096), 4096), ROWS, "narrowing"),
    "no mask": (lambda n: no_mask[(cdiv(n, 64),)](new(n), 64), 1, "out-of-bounds"),
    "constants that fold to 0": (lambda n: folded_constants[(n,)](new(n, 2**32)), 2, OVERFLOW),
    "stored integer": (lambda n: stores_its_offset[(n,)](new(n, dtype=torch.int64), 4096), ROWS, OVERFLOW),
    "count of a mean": (lambda n: mean[(1,)](new(1, dtype=torch.float32), n, 4096), ROWS - 1, OVERFLOW),
    "grid's second axis": (
        lambda n: tuned[lambda meta: (1, cdiv(n, meta["BLOCK"]))](new(n), n),
        65535 * 16 + 1,
        "launch-limit",
    ),
    "parameter": (lambda n: annotated_narrow[(1,)](new(n), n), 2**31, "parameter"),
    "assertion": (lambda n: asserts[(1,)](new(n), n, debug=True), 5001, "assertion"),
    "overflow after a float": (
        lambda n: through_a_float[(2 * n,)](new(n, 4096), 0.5, 4096, False),
        ROWS,
        OVERFLOW,
    ),
    "float index": (lambda n: through_a_float[(n,)](new(n, 2), 0.5, 2, True), 2**24 + 2, "float-index"),
    "binary search": (
        lambda n: binary_search[(n,)](new(n, 4096), torch.arange(n, device="cuda"), n, 4096),
        ROWS,
        OVERFLOW,
    ),
    "custom operator": (lambda n: custom_operator(new(n, 4096)), ROWS, OVERFLOW),
    "backward pass": (lambda n: BreaksBackwards.apply(floats(n, 4096)), ROWS, OVERFLOW),
    "the user's own backward()": (
        lambda n: BreaksBackwards.apply(floats(n, 4096)).square().sum().backward(),
        ROWS,
        OVERFLOW,
    ),
    "questions about the device": (asks_about_the_device, ROWS, OVERFLOW),
    "compiled kernel": (keeps_the_compiled_kernel, ROWS, OVERFLOW),
    "host descriptor": (with_a_host_descriptor, ROWS, OVERFLOW),
    "table of pointers": (with_a_table_of_pointers, ROWS, OVERFLOW),
    "table from a kernel": (after_a_kernel_fills_the_table, 2**13 + 1, OVERFLOW),
    "table from atomics": (after_atomics_fill_the_table, 2**13 + 1, OVERFLOW),
    "table read by the host": (after_the_host_reads_a_table, 2**17 + 1, OVERFLOW),
    "table from torch": (with_an_inverse_permutation, 2**13 + 1, OVERFLOW),
    "only multiples of 16": (only_multiples_of_16, ROWS + 15, OVERFLOW),
    "a guard that is too generous": (lambda n: refuses_large_sizes(n, ROWS), ROWS, OVERFLOW),
}
CLEAN = {
    "a stride of 1 is a constant": lambda n: row_starts[(min(n, 2**31 - 1),)](new(n), 1),
    "annotated as 64-bit": lambda n: annotated_wide[(n,)](new(n, 4096), 4096),
    "loop in 64 bits": lambda n: share_of_rows[(132,)](new(n, 4096), n, 4096, cdiv(n, 132), True),
    "while loop in 64 bits": lambda n: grid_stride_while[(132,)](new(n, 4096), n, 4096, True),
    "block pointer": lambda n: block_pointer[(cdiv(n, 32),)](new(n, 4096), n, 4096, 32),
    "descriptor": lambda n: descriptor[(cdiv(n, 32),)](new(n, 4096), n, 4096, 32),
    "64-bit page table": lambda n: paged[(8,)](new(n, 16384), ids(n, 8), 16384),
    "Philox": lambda n: philox[(n,)](new(n, 1024, dtype=torch.int32), 7, 1024),
    "hash": lambda n: multiplicative_hash[(min(n, 2**30),)](new(256)),
    "wraps that cancel": lambda n: cancelling[(n,)](new(n, 4096), 4096),
    "a line marked to ignore": lambda n: ignored[(min(n, 2**30),)](new(1, dtype=torch.int64), 4096),
    "spin lock": lambda n: spin_lock[(n,)](new(1, dtype=torch.int32), new(n, 4096)),
    "64-bit table from a kernel": lambda n: after_a_kernel_fills_the_table(min(n, 2**14), torch.int64),
    "tiles that the tuner passes over": lambda n: tuned_with_odd_tiles[(1,)](new(n), n),
    "a trial's writes do not count": counts_its_launches,
    "launched in chunks": in_chunks,
    "a guard that is just right": lambda n: refuses_large_sizes(n, ROWS - 1),
}
UNFINISHED = {
    "table that nothing wrote": (
        lambda n: paged[(1,)](new(n, 16), new(1, dtype=torch.int32), 16),
        "not known",
    ),
    "table from floats": (after_an_argmax, "not known"),
    "size from unknown data": (sized_by_unknown_data, "a grid or an address rests on it"),
    "long loop with uneven steps": (lambda n: ring[(1,)](new(5), n), "not known"),
    "assembly": (lambda n: assembly[(1,)](new(n)), "inline assembly"),
    "does not compile": (lambda n: odd_tile[(1,)](new(n + 3)), "power of 2"),
    "no launch": (lambda n: new(n) + 1, "launched no Triton kernel"),
    "torch needs data": (lambda n: new(n).unique(), "needs data"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_the_first_bad_size_is_exact(name):
    call, first_bad_n, kind = FAULTS[name]
    checked = check_triton(call)
    assert (checked.first_bad_n, checked.kind) == (first_bad_n, kind), checked


@pytest.mark.parametrize("name", CLEAN)
def test_right_code_is_clean(name):
    checked = check_triton(CLEAN[name])
    assert checked.kind is None, checked


@pytest.mark.parametrize("name", UNFINISHED)
def test_what_was_not_seen_is_never_called_clean(name):
    call, reason = UNFINISHED[name]
    checked = check_triton(call, max_n=10_000)
    assert checked.kind == "unfinished" and reason in checked.message, checked


def test_a_tile_that_is_too_small_to_compile_is_only_noted():
    checked = check_triton(lambda n: needs_a_large_tile[(1,)](new(n), min(n, 16)), max_n=10_000)
    assert checked.kind is None and "does not compile, such as 1, were skipped" in checked.message, checked


def test_a_kernel_that_does_not_compile_is_blamed_and_not_its_launch():
    checked = check_triton(UNFINISHED["does not compile"][0], max_n=10)
    assert "tl.arange" in checked.report.finding.source, checked
