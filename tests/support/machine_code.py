"""An x86-64 library's functions and tables: what each refers to, and which CPU it needs."""

import subprocess
from bisect import bisect_right
from collections import deque
from dataclasses import dataclass, field

from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection
from iced_x86 import CpuidFeature, Decoder, Mnemonic, OpKind

_FEATURE_NAMES = {value: name for name, value in vars(CpuidFeature).items() if name.isupper()}
# Compilers emit tzcnt for any x86-64, where it runs as bsf. libgcc asks cpuid before its xgetbv.
_SAFE_ANYWHERE = (Mnemonic.TZCNT, Mnemonic.XGETBV)


@dataclass(eq=False)
class Symbol:
    """A function or a table."""

    name: str
    start: int
    end: int
    is_entry: bool = False  # The loader, or another library, can reach it.
    targets: set["Symbol"] = field(default_factory=set)  # What it calls, or takes the address of.
    needs: dict[str, str] = field(default_factory=dict)  # By CPU feature, an instruction.


def has_symbols(path):
    with open(path, "rb") as file:
        return ELFFile(file).get_section_by_name(".symtab") is not None


def read_symbols(path):
    with open(path, "rb") as file:
        elf = ELFFile(file)
        text = elf.get_section_by_name(".text")
        base, code = text["sh_addr"], text.data()
        symbols = _named_ranges(elf, base + len(code))
        starts = [symbol.start for symbol in symbols]

        def find(address):
            symbol = symbols[bisect_right(starts, address) - 1]
            return symbol if symbol.start <= address < symbol.end else None

        for symbol in symbols:
            if base <= symbol.start < base + len(code):
                _decode(symbol, code[symbol.start - base : symbol.end - base], find)
        for exported in elf.get_section_by_name(".dynsym").iter_symbols():
            if symbol := find(exported["st_value"]):
                symbol.is_entry = True
        for place, address in _pointers(elf):
            if (target := find(address)) and (table := find(place)):
                table.targets.add(target)
            elif target:  # Such as an initialiser.
                target.is_entry = True
    return symbols


def find_routes(starts, avoiding=frozenset()):
    """Map each symbol that `starts` lead to, to the one before it on a shortest route."""
    previous = dict.fromkeys(starts)
    waiting = deque(previous)
    while waiting:
        symbol = waiting.popleft()
        for target in symbol.targets:
            if target not in previous and target not in avoiding:
                previous[target] = symbol
                waiting.append(target)
    return previous


def _named_ranges(elf, end_of_code):
    """Each function runs up to the next, so that no byte of code goes unread."""
    entries = {
        entry["st_value"]: entry
        for entry in elf.get_section_by_name(".symtab").iter_symbols()
        if entry["st_value"] and entry["st_info"]["type"] in ("STT_FUNC", "STT_OBJECT")
    }
    starts = sorted(entries)
    mangled = "\n".join(entries[start].name for start in starts)
    names = subprocess.check_output(["c++filt"], input=mangled, text=True).splitlines()
    return [
        Symbol(name, start, after if start < end_of_code else start + entries[start]["st_size"])
        for name, start, after in zip(names, starts, [*starts[1:], end_of_code], strict=True)
    ]


def _decode(symbol, code, find):
    for instruction in Decoder(64, code, ip=symbol.start):
        if instruction.mnemonic not in _SAFE_ANYWHERE:
            for feature in instruction.cpuid_features():
                if _FEATURE_NAMES[feature] not in symbol.needs:
                    symbol.needs[_FEATURE_NAMES[feature]] = str(instruction)
        if instruction.op0_kind == OpKind.NEAR_BRANCH64:
            address = instruction.near_branch_target
        elif instruction.is_ip_rel_memory_operand:
            address = instruction.ip_rel_memory_address
        else:
            continue
        if not symbol.start <= address < symbol.end and (target := find(address)):
            symbol.targets.add(target)


def _pointers(elf):
    """Yield where each stored pointer is, and what it points to, unless that is an export."""
    for section in elf.iter_sections():
        assert section["sh_type"] != "SHT_RELR", "packed relocations are not read"
        if isinstance(section, RelocationSection):
            for relocation in section.iter_relocations():
                if not relocation["r_info_sym"]:
                    yield relocation["r_offset"], relocation["r_addend"]
