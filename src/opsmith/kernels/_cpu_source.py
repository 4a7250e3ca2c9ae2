"""The C++ of a kernel, for one mix of dtypes and layouts. The loops themselves are in `include`."""

from typing import NamedTuple

from opsmith.kernels._definition import Definition, DType, Parameter
from opsmith.kernels._messages import marked
from opsmith.kernels._tokens import included_header, split_lines

_STORED = {
    "b1": "bool",
    "i1": "signed char",
    "i2": "short",
    "i4": "int",
    "i8": "long long",
    "u1": "unsigned char",
    "u2": "unsigned short",
    "u4": "unsigned int",
    "u8": "unsigned long long",
    "f2": "_os::Half",
    "f4": "float",
    "f8": "double",
    "c8": "thrust::complex<float>",
    "c16": "thrust::complex<double>",
}
# What these declare is there already, or belongs to CUDA alone.
BUILT_IN_HEADERS = (
    "assert.h",
    "cassert",
    "cfloat",
    "climits",
    "cmath",
    "cstddef",
    "cstdint",
    "cuda_fp16.h",
    "cupy/atomics.cuh",
    "cupy/carray.cuh",
    "cupy/complex.cuh",
    "cupy/math_constants.h",
    "float.h",
    "limits.h",
    "math.h",
    "math_constants.h",
    "stddef.h",
    "stdint.h",
)


class Slot(NamedTuple):
    """What the compiled code knows of an argument."""

    dtype: DType
    is_scalar: bool = False
    rank: int = 0  # Of a raw array.
    # The stride of the vectorised loop, or of a packed raw array. None if it is read at run time.
    stride: int | None = None
    row_stride: int | None = None  # Between a reduction's short rows, in elements.


class Variant(NamedTuple):
    slots: tuple[Slot, ...]
    indexer_rank: int | None = None  # None unless the code asks for coordinates.
    grain: int = 1  # Elements in a unit of an elementwise kernel.
    across: bool = False  # Whether a reduction's vectors run across its outputs.
    run: int = 0  # A reduction's length, if that is compiled in.


def generate(definition: Definition, variant: Variant) -> str:
    writer = _Writer(definition, variant)
    return writer.reduction() if definition.is_reduction else writer.elementwise()


def _stored(dtype: DType) -> str:
    return _STORED[dtype.str[1:]]


def _computed(dtype: DType) -> str:
    return "float" if dtype.char == "e" else _stored(dtype)


def _flag(value: bool) -> str:
    return str(value).lower()


class _Array(NamedTuple):
    """A broadcast array."""

    number: int  # Among the broadcast arrays.
    position: int  # Among the parameters.
    parameter: Parameter
    slot: Slot


class _Writer:
    def __init__(self, definition: Definition, variant: Variant) -> None:
        self._definition = definition
        self._variant = variant
        self._pairs = list(zip(definition.parameters, variant.slots, strict=True))
        broadcast = [
            (position, parameter, slot)
            for position, (parameter, slot) in enumerate(self._pairs)
            if not parameter.is_raw and not slot.is_scalar
        ]
        self._arrays = [_Array(number, *entry) for number, entry in enumerate(broadcast)]
        self._inputs = [array for array in self._arrays if not array.parameter.is_output]
        self._outputs = [array for array in self._arrays if array.parameter.is_output]

    def elementwise(self) -> str:
        definition, rank = self._definition, self._variant.indexer_rank
        indexer = (
            "_os::Counter _ind{_os_layout.take()};"
            if rank is None
            else f"_os::Indexer<{rank}> _ind(_os_layout);"
        )
        # Only memory that the code reaches by itself could link one element to another.
        reaches_memory = definition.tokens["loop_prep"] or definition.pointed_at
        independent = not reaches_memory and definition.words.isdisjoint(("[", "static", "->"))
        return self._file(f"""\
  const _os::Axes<{len(self._arrays)}> _os_axes(_os_layout);
  const auto _os_strides = _os_axes.inner_strides();
  {indexer}{self._code("loop_prep")};
  const auto _os_visit = [&](const _os_Addresses _os_at, ptrdiff_t _os_first,
                             ptrdiff_t _os_count) OPSMITH_INLINED {{
    {"OPSMITH_INDEPENDENT" if independent else ""}
    for (ptrdiff_t _os_k = 0; _os_k < _os_count; ++_os_k) {{
      ptrdiff_t i = _os_first + _os_k;
      _ind.set(i);{self._loads(self._arrays, "_os_strides")}
      // `return`, `break` and `continue` end this element only.
      [&]() OPSMITH_INLINED {{ do {{{self._code("operation")}; }} while (false); }}();\
{self._stores("_os_strides")}
    }}
  }};
  _os::for_each_run(_os_axes, _os_origin, _os_work.begin * {self._variant.grain},
                    _os::lesser(_os_work.end * {self._variant.grain}, _ind.size()), _os_visit);\
{self._code("after_loop")};""")

    def reduction(self) -> str:
        sections = self._definition.sections
        first_output = self._variant.slots[len(self._definition.inputs)]
        reduce_type = (
            self._code("reduce_type")
            if "reduce_type" in sections
            else _computed(first_output.dtype)
        )
        has_identity = "identity" in sections
        identity = f"_type_reduce({self._code('identity')})" if has_identity else "_os::Nothing()"
        steps = "".join(
            f"\n      _os_at.of[{array.number}] += _os_k * {_row_stride(array)};"
            for array in self._inputs
        )
        fetches = "".join(
            f"\n      _os::prefetch_lanes<{array.slot.stride}>({_address(array, '')});"
            for array in self._inputs
            if array.slot.stride
        )
        mapped = "kept" if self._variant.across else "reduced"
        body = f"""\
  const _os::Cuts<{len(self._arrays)}> _os_cuts(_os_layout);
  const auto _os_in_strides = _os_cuts.{mapped}.inner_strides();
  const auto _os_out_strides = _os_cuts.kept.inner_strides();
  const _os::Counter _in_ind{{_os_cuts.outputs * _os_cuts.length}}, _out_ind{{_os_cuts.outputs}};
  const auto _os_identity = {identity};
  const auto _os_row = [&](_os_Addresses _os_at, ptrdiff_t _os_k) OPSMITH_INLINED {{{steps}
      return _os_at;
  }};
  const auto _os_fetch = [&](const _os_Addresses& _os_at, ptrdiff_t _os_k) OPSMITH_INLINED {{\
{fetches}
  }};
  const auto _os_map = [&](const _os_Addresses& _os_at, ptrdiff_t _os_k, ptrdiff_t _i,
                           ptrdiff_t _J) OPSMITH_INLINED {{
      const ptrdiff_t _j = _J * _out_ind.size() + _i;{self._loads(self._inputs, "_os_in_strides")}
      return static_cast<_type_reduce>(({self._code("map_expr")}));
  }};
  const auto _os_combine = [&](const _type_reduce a, const _type_reduce b) OPSMITH_INLINED {{
      return static_cast<_type_reduce>(({self._code("reduce_expr")}));
  }};
  const auto _os_finish = [&](const _os_Addresses& _os_at, ptrdiff_t _os_k, ptrdiff_t _i,
                              const _type_reduce& _os_result) OPSMITH_INLINED {{\
{self._loads(self._outputs, "_os_out_strides")}
      {{ _type_reduce a = _os_result;{self._code("post_map_expr")}; }}\
{self._stores("_os_out_strides")}
  }};
  _os::reduce<_type_reduce, {_flag(self._variant.across)}, {self._variant.run}>(
      _os_work, _os_cuts, _os_origin, _os_identity, _os_row, _os_fetch, _os_map, _os_combine,
      _os_finish);"""
        types = f"""\
using _type_reduce = {reduce_type};
OPSMITH_EXPORTED const ptrdiff_t opsmith_partial_bytes = sizeof(_type_reduce);
"""
        return self._file(body, types)

    def _file(self, body: str, types: str = "") -> str:
        definition = self._definition
        placeholders = {p.type_name: slot.dtype for p, slot in self._pairs if p.dtype is None}
        aliases = "".join(f"using {n} = {_computed(d)};\n" for n, d in placeholders.items())
        origin = ", ".join(f"_os_work.data[{array.position}]" for array in self._arrays)
        complex_numbers = '#include "complex_numbers.h"\n' * self._needs_complex_numbers()
        return f"""\
// The kernel {definition.name}.
#include "{"reduction.h" if definition.is_reduction else "arrays.h"}"
#include "cuda_rare.h"
{complex_numbers}
namespace _os_kernel {{

{aliases}{marked(definition, "preamble", _preamble(definition))}
{types}using _os_Addresses = _os::Addresses<{len(self._arrays)}>;

[[gnu::noinline]] static void _os_run(const _os::Work& _os_work) {{
  _os::Layout _os_layout{{_os_work.layout}};
  const _os_Addresses _os_origin{{{{{origin}}}}};
{self._constants()}{body}
}}

}}  // namespace _os_kernel

OPSMITH_EXPORTED void opsmith_kernel(const _os::Work* work, _os::Fault* fault) {{
  _os::run_trapped(_os_kernel::_os_run, *work, fault);
}}
"""

    def _needs_complex_numbers(self) -> bool:
        definition = self._definition
        # `using namespace std` would make the name ambiguous.
        is_standard = "<complex>" in map(
            included_header, split_lines(definition.tokens["preamble"])
        )
        is_named = "thrust" in definition.words or (
            "complex" in definition.words and not is_standard
        )
        return is_named or any(slot.dtype.kind == "c" for slot in self._variant.slots)

    def _code(self, label: str) -> str:
        return marked(self._definition, label) if self._definition.tokens[label] else ""

    def _constants(self) -> str:
        """Declare the scalars and the raw arrays."""
        lines = []
        for position, (parameter, slot) in enumerate(self._pairs):
            name, stored, data = parameter.name, _stored(slot.dtype), f"_os_work.data[{position}]"
            if slot.is_scalar:
                lines.append(f"  const auto {name} = _os::load<{stored}>({data});\n")
            elif parameter.is_raw or name in self._definition.exposed:
                rank, is_packed = slot.rank, parameter.is_raw and slot.stride is not None
                if not parameter.is_raw:
                    name, rank = f"_raw_{name}", self._variant.indexer_rank or 0
                flags = parameter.is_output, is_packed, not self._definition.unchecked
                raw = f"_os::Raw<{stored}, {rank}, {', '.join(map(_flag, flags))}>"
                lines.append(f'  const {raw} {name}("{name}", {data}, _os_layout);\n')
        return "".join(lines)

    def _is_reference(self, array: _Array) -> bool:
        """Whether the code gets the element itself. Otherwise it gets a copy, which vectorises."""
        parameter, definition = array.parameter, self._definition
        if parameter.is_output and parameter.name in definition.exposed:
            return True
        return parameter.name in definition.pointed_at and array.slot.dtype.char != "e"

    def _loads(self, arrays: list[_Array], strides: str) -> str:
        lines = []
        for array in arrays:
            name, stored = array.parameter.name, _stored(array.slot.dtype)
            const = "" if array.parameter.is_output else "const "
            address = _address(array, strides)
            if self._is_reference(array):
                lines.append(f"{const}auto& {name} = *reinterpret_cast<{stored}*>({address});")
            else:
                lines.append(f"{const}auto {name} = _os::load<{stored}>({address});")
        return "".join(f"\n      {line}" for line in lines)

    def _stores(self, strides: str) -> str:
        return "".join(
            f"\n      _os::store<{_stored(array.slot.dtype)}>"
            f"({_address(array, strides)}, {array.parameter.name});"
            for array in self._outputs
            if not self._is_reference(array)
        )


def _address(array: _Array, strides: str) -> str:
    stride = f"{strides}.of[{array.number}]" if array.slot.stride is None else array.slot.stride
    return f"_os_at.of[{array.number}] + _os_k * {stride}"


def _row_stride(array: _Array) -> str:
    stride = array.slot.row_stride
    if stride is None:
        return f"_os_out_strides.of[{array.number}]"
    return str(stride * array.slot.dtype.itemsize)


def _preamble(definition: Definition) -> str:
    """Return the preamble, with system headers outside the namespace that it is put in."""
    lines = definition.sections["preamble"].split("\n")
    for tokens in split_lines(definition.tokens["preamble"]):
        header, line = included_header(tokens), tokens[0].line
        if header and header[1:-1] in BUILT_IN_HEADERS:
            lines[line - 1] = ""
        elif header and header.startswith("<"):
            here = f'#line {line} "preamble"'
            lines[line - 1] = f"}}\n{here}\n#include {header}\n{here}\nnamespace _os_kernel {{"
    return "\n".join(lines)
