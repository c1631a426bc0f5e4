import random

import pytest

import workbook as wb
from truesize import InputError, assemble
from truesize.engine.assembly import read_listing
from truesize.engine.cuda import jobs, sass
from workbook import needs

needs_nvrtc = pytest.mark.skipif(bool(needs.missing("nvrtc")), reason="NVRTC is for Linux")
TWO = wb.Kernel("""#include <stdint.h>
__global__ void narrow(int64_t* out, unsigned a, unsigned b) {
    int64_t product = a * b;
    *out = product;
}
__global__ void lanes(int* out) { *out = warpSize; }""")
WIDE = TWO.edit("a * b", "(int64_t)a * b")


@needs_nvrtc
def test_a_line_is_picked_by_its_number_or_its_text():
    by_number, by_text = (wb.assembly(TWO, WIDE, name="narrow", line=line) for line in (3, "product ="))
    assert by_number == by_text and by_text.where.startswith("PTX for sm_90, by NVRTC")
    assert "mul.lo.s32" in by_text.verdict and "mul.wide.u32" in by_text.verdict
    assert "st.global" not in by_text.verdict and "the same" not in by_text.verdict
    assert "(no such line)" in wb.assembly(TWO, name="narrow", line="absent").verdict


@needs_nvrtc
def test_kernels_are_called_the_same_only_if_all_of_them_is():
    assert "the same" in wb.assembly(TWO, TWO, name="narrow").verdict
    assert (
        "the same" not in wb.assembly(TWO, TWO.edit("= product", "= ~product"), name="narrow", line=3).verdict
    )


@pytest.mark.parametrize("arch", [pytest.param("sm_90", marks=needs_nvrtc), "gfx942"])
def test_the_other_kernels_of_a_cell_are_left_out(arch):
    assert {line for line, _ in assemble(TWO, "lanes", arch).instructions} <= {0, 6}
    assert {line for line, _ in assemble(TWO, "narrow", arch).instructions} - {0, 2, 5} == {3, 4}


@pytest.mark.slow
@pytest.mark.skipif(bool(needs.missing("triton")), reason="the disassembler comes with Triton")
def test_sass():
    narrow, wide = (wb.assembly(kernel, name="narrow", line=3, sass=True) for kernel in (TWO, WIDE))
    assert "IMAD" in narrow.verdict and "WIDE" not in narrow.verdict and "IMAD.WIDE.U32" in wide.verdict
    assert wide.where.startswith("SASS")


@needs_nvrtc
def test_without_a_disassembler_the_ptx_stands_in_and_says_so(monkeypatch):
    monkeypatch.setattr(sass, "disassemble", lambda cubin: None)
    listing, where = jobs.listing(TWO, "narrow", "sm_90", True)
    assert "mul.lo.s32" in listing and where.startswith("PTX") and "needs nvdisasm" in where


def test_a_mac_skips_nvidia_s_compiler_and_the_launcher(monkeypatch):
    monkeypatch.setattr(needs, "_is_present", lambda need: False)
    monkeypatch.delenv("WORKBOOK_REQUIRE", raising=False)
    assert wb.assembly(TWO, name="lanes").verdict.startswith(needs.SKIPPED)
    skipped = wb.check_launcher("", "")
    assert skipped.verdict.startswith(needs.SKIPPED) and not skipped


def test_bad_arguments():
    for arguments, options in [((), {}), ((TWO,), {"arch": "m1"}), (("text",), {"arch": "gfx942"})]:
        with pytest.raises(InputError):
            wb.assembly(*arguments, **options)


def test_each_instruction_gets_the_last_line_of_the_cell_that_was_named():
    rng = random.Random(0)
    markers = [
        "\t.loc\t1 {} 5",
        "\t.loc\t2 900 1, function_name $L__info_string0, inlined_at 1 {} 5",
        '\t//## File "/a b/cell", line {}',
        '\t//## File "/header.h", line 900 inlined at "/a b/cell", line {}',
    ]
    for _ in range(50):
        lines, wanted = ['\t.file\t1 "/a b/cell"', '\t.file\t2 "/header.h"'], []
        for i in range(10):
            wanted.append((rng.randrange(1, 99), f"@%p1 add.s32 %r{i}, 1"))
            lines.append(rng.choice(markers).format(wanted[-1][0]))
            lines.append(rng.choice(["\t.loc\t2 7 1", "$L__BB0_1:", "\t.reg .b32 %r<4>;", "\t// a comment"]))
            lines.append(rng.choice(["\t{};", "  /*00a0*/   {} ;"]).format(wanted[-1][1].replace(" ", " \t")))
        assert read_listing("\n".join(lines), "cell") == wanted
