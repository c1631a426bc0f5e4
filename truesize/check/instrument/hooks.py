"""The numbers that Python shares with the hooks in wb/trace_*.h."""

OPS = (
    "add",
    "sub",
    "mul",
    "shl",
    "div",
    "rem",
    "shr",
    "and",
    "or",
    "xor",
    "narrow",
    "sign",
    "to_float",
    "from_float",
)
EVENTS = (
    *("nothing", "overflow", "address", "comparison", "stored", "divisor", "out_of_bounds", "assertion"),
    *("step_cap", "zero_divisor", "null_pointer", "inline_ptx", "nested_launch", "size_of_launch"),
)
PLAIN, HIGH = "0", "1"
SIGNED, UNSIGNED, QUIET, ROTATION, UNPACKING = 1, 2, 4, 8, 16
COUNTER, FROM_DATA, POSITION, SHIFTED, MIXING, HASHING = 32, 64, 128, 256, 512, 1024
LEFT_FACTOR, RIGHT_FACTOR = 2048, 4096
MARGIN_COUNT = 64

FIRST_ARRAY_SLOT = 64  # the slots below it are the kernel's arguments


def slot_address(slot: int) -> int:
    return (slot << 56) + (1 << 55)
