"""The numbers that Python shares with the hooks in wb/trace_*.h. A test compares each with its header."""

# fmt: off
OPS = (
    "add", "sub", "mul", "shl", "div", "rem", "shr", "and", "or", "xor",
    "narrow", "sign", "to_float", "from_float",
)
EVENTS = (
    "nothing", "overflow", "address", "comparison", "stored", "divisor", "out_of_bounds", "assertion",
    "step_cap", "zero_divisor", "null_pointer", "inline_ptx", "nested_launch", "size_of_launch",
)
# fmt: on
ENDINGS = ("died", "returned", "found", "refused", "gave_up", "lacked_symbol", "too_large", "too_small")
FILLS = ("constant", "arange_integer", "arange_float", "arange_bfloat", "repeated")

PLAIN, HIGH = "0", "1"
FLOAT_DATA = 8
SIGNED, UNSIGNED, QUIET, ROTATION, UNPACKING = 1, 2, 4, 8, 16
COUNTER, FROM_DATA, POSITION, SHIFTED, MIXING, HASHING = 32, 64, 128, 256, 512, 1024
LEFT_FACTOR, RIGHT_FACTOR = 2048, 4096
MARGIN_COUNT = 64
KERNEL_LIMIT, VARIABLE_LIMIT, PARAMETER_LIMIT = 4096, 64, 128
SLOT_LIMIT, CAUSES_PER_KERNEL = 256, 1024
LINE_BYTES, LINE_COUNT, MISS_LIMIT = 64, 2**14, 256

FIRST_ARRAY_SLOT = 64  # the slots below it are the kernel's arguments
SLOT_ORIGIN = 1 << 55  # the middle of a slot, so that negative offsets stay in it
LINE_SHIFT = 12  # a place is one number: the line, above 11 bits of column and one that is unused


def slot_address(slot: int) -> int:
    return slot * 2 * SLOT_ORIGIN + SLOT_ORIGIN


def place_of(line: int, column: int) -> int:
    return (line << LINE_SHIFT) + min(2 * column, 2**LINE_SHIFT - 2)


def line_of(place: int) -> int:
    return place >> LINE_SHIFT


def column_of(place: int) -> int:
    return place % 2**LINE_SHIFT // 2
