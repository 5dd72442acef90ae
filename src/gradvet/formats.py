"""The floating-point formats that can be checked, by the names that the frameworks share."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Format:
    """A real format. `eps` is the spacing at 1, and `least` the finest spacing that can be relied on."""

    name: str
    eps: float
    least: float
    most: float

    @property
    def endless(self) -> float:
        """Sizes from here on stand for infinity, as in a mask of the lowest number, and cannot be stepped from."""
        return self.most * (1 - 2.0**-6)


# Accelerators and XLA flush denormals to zero, except in float16, whose arithmetic is done in float32.
FLOAT64 = Format("float64", 2.0**-52, 2.0**-1022, 1.7976931348623157e308)
FLOAT32 = Format("float32", 2.0**-23, 2.0**-126, 3.4028234663852886e38)
FLOAT16 = Format("float16", 2.0**-10, 2.0**-24, 65504.0)
BFLOAT16 = Format("bfloat16", 2.0**-7, 2.0**-126, 3.3895313892515355e38)

FORMATS = {
    "float128": FLOAT64,  # NumPy's long double, which is measured as float64
    "float64": FLOAT64,
    "float32": FLOAT32,
    "float16": FLOAT16,
    "bfloat16": BFLOAT16,
    "complex128": FLOAT64,
    "complex64": FLOAT32,
    "complex32": FLOAT16,
}

KINDS = {"f": "float", "fp": "float", "bf": "bfloat", "c": "complex", "i": "int", "u": "uint"}
NICKNAMES = {"half": "f16", "float": "f32", "single": "f32", "double": "f64", "int": "i64", "long": "i64"}


def spelled_out(text: str) -> str:
    """`float32` for `f32`, `fp32`, `Float32`, `single` or `torch.float32`. It need not be a dtype that exists."""
    name = text.strip().lower().rpartition(".")[2]
    name = NICKNAMES.get(name, name)
    kind = name.rstrip("0123456789")
    return KINDS.get(kind, kind) + name[len(kind) :]


def is_complex(dtype: str) -> bool:
    return dtype.startswith("complex")


def widest(dtype: str) -> str:
    """The double-precision dtype of the same kind."""
    return "complex128" if is_complex(dtype) else "float64"
