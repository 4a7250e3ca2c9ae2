// Copies `count` units of `unit` bytes between two layouts. `layout` has rows of three: first
// (unused, target offset, source offset), then for each axis from the innermost
// (size, target stride, source stride), all but the size in bytes.
KERNEL copy_strided(GLOBAL u8* target, GLOBAL const u8* source, GLOBAL const i64* layout, u32 axes,
                    u32 unit, u64 count) {
  u64 rest = GLOBAL_ID;
  if (rest >= count) return;
  i64 to = layout[1];
  i64 from = layout[2];
  for (u32 axis = 1; axis <= axes; ++axis) {
    const u64 size = (u64)layout[3 * axis];
    const u64 outer = axis == axes ? 0 : rest / size;
    const i64 position = (i64)(rest - outer * size);
    to += position * layout[3 * axis + 1];
    from += position * layout[3 * axis + 2];
    rest = outer;
  }
  store_bits(target + to, 0, unit, load_bits(source + from, 0, unit));
}
