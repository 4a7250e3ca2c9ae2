// Packed signs and their products. Rows are `width` bytes in np.packbits' order, and a row's unused
// bits are zero. The host defines SIDE, REACH and DEPTH; see `product_tiles`.

#define GROUP_SIZE (SIDE * SIDE)
#define TILE (SIDE * REACH)

// Whatever the dtype, the elements that are +1 have bits within one range, or those of -0.0.
FUNCTION bool is_plus(u64 bits, u64 least, u64 most, u64 zero) {
  return ((bits >= least) & (bits <= most)) | (bits == zero);
}

KERNEL_OF_SIZE(GROUP_SIZE)
binarize(GLOBAL u8* result, u64 count, GLOBAL const u8* x, u32 size, u64 least, u64 most,
         u64 zero) {
  const u64 i = GLOBAL_ID;
  if (i < count) result[i] = is_plus(load_bits(x, i, size), least, most, zero);
}

// From (outer, nbits, inner) to `count` bytes of (outer, inner, width).
KERNEL_OF_SIZE(GROUP_SIZE)
pack(GLOBAL u8* result, u64 count, u64 nbits, u64 inner, GLOBAL const u8* x, u32 size, u64 least,
     u64 most, u64 zero) {
  const u64 i = GLOBAL_ID;
  if (i >= count) return;
  // Neighbouring threads read neighbouring elements.
  const u64 width = (nbits + 7) / 8, at = i % inner, line = i / inner;
  const u64 byte = line % width, outer = line / width;
  u32 bits = 0;
  for (u32 bit = 0; bit < 8 && 8 * byte + bit < nbits; ++bit) {
    const u64 element = load_bits(x, (outer * nbits + 8 * byte + bit) * inner + at, size);
    bits |= (u32)is_plus(element, least, most, zero) << (7 - bit);
  }
  result[(outer * inner + at) * width + byte] = (u8)bits;
}

// The reverse, to `count` int8 elements.
KERNEL_OF_SIZE(GROUP_SIZE)
unpack(GLOBAL u8* result, u64 count, u64 nbits, u64 inner, GLOBAL const u8* rows) {
  const u64 i = GLOBAL_ID;
  if (i >= count) return;
  const u64 width = (nbits + 7) / 8, at = i % inner, line = i / inner;
  const u64 bit = line % nbits, outer = line / nbits;
  const u32 byte = rows[(outer * inner + at) * width + bit / 8];
  result[i] = (byte << (u32)(bit % 8)) & 0x80 ? 1 : 0xff;
}

// Copies the rows at `indices`, or all for null, and keeps only `last_mask` of a row's last byte.
KERNEL_OF_SIZE(GROUP_SIZE)
take_rows(GLOBAL u8* result, u64 count, u64 width, u32 last_mask, GLOBAL const u8* rows,
          GLOBAL const u64* indices) {
  const u64 i = GLOBAL_ID;
  if (i >= count) return;
  const u64 row = i / width, byte = i % width;
  const u32 bits = rows[(indices ? indices[row] : row) * width + byte];
  result[i] = (u8)(byte == width - 1 ? bits & last_mask : bits);
}

// An operand is broadcast by taking each of its rows `repeats` times, and then starting again.
KERNEL_OF_SIZE(GROUP_SIZE)
xnor(GLOBAL u8* result, u64 count, u64 width, u32 last_mask, GLOBAL const u8* a, u64 a_rows,
     u64 a_repeats, GLOBAL const u8* b, u64 b_rows, u64 b_repeats) {
  const u64 i = GLOBAL_ID;
  if (i >= count) return;
  const u64 row = i / width, byte = i % width;
  const u32 differ =
      a[row / a_repeats % a_rows * width + byte] ^ b[row / b_repeats % b_rows * width + byte];
  result[i] = (u8)(byte == width - 1 ? ~differ & last_mask : ~differ);
}

// Eight bytes of a row, with zeros past its end. Only whole, aligned words may be read at once.
FUNCTION u64 load_word(GLOBAL const u8* rows, u64 row, u32 word, u32 width) {
  GLOBAL const u8* const source = rows + row * width + 8 * word;
  const u32 alignment = (u32)(size_t)rows | width, left = width - 8 * word;
  if (alignment % 8 == 0) return *(GLOBAL const u64*)source;
  u64 bits = 0;
  for (u32 i = 0; i < 8 && i < left; ++i) bits |= (u64)source[i] << (8 * i);
  return bits;
}

// A result is start + factor * (the bits that differ), as int32. If `is_float`, that is multiplied
// by its column's scale, rounded, and added to its bias. Null stands for the scalar beside it.
#define RESULT_PARAMETERS                                                              \
  GLOBAL u32 *result, u32 start, u32 factor, u32 is_float, GLOBAL const float *scales, \
      float scale, GLOBAL const float *biases, float bias
#define RESULT_ARGUMENTS result, start, factor, is_float, scales, scale, biases, bias

FUNCTION void write_result(RESULT_PARAMETERS, u64 at, u64 column, u32 differ) {
  // Unsigned, because twice a count may pass 2^31 where the result does not.
  const u32 exact = start + factor * differ;
  if (is_float) {
    ((GLOBAL float*)result)[at] = multiply_then_add(
        (float)(int)exact, scales ? scales[column] : scale, biases ? biases[column] : bias);
  } else {
    result[at] = exact;
  }
}

// For few rows on either side: 2^lane_bits threads share each result. A null `a` is a row of zeros.
KERNEL_OF_SIZE(GROUP_SIZE)
product_rows(GLOBAL const u8* a, u64 rows, GLOBAL const u8* b, u64 columns, u32 width,
             u32 lane_bits, RESULT_PARAMETERS) {
  LOCAL_ARRAY u32 sums[GROUP_SIZE];
  const u32 lanes = 1u << lane_bits, lane = LOCAL_ID & (lanes - 1);
  const u64 at = GLOBAL_ID >> lane_bits, row = at / columns, column = at % columns;
  u32 differ = 0;
  if (row < rows) {
    for (u32 word = lane; 8 * word < width; word += lanes) {
      const u64 ours = a ? load_word(a, row, word, width) : 0;
      differ += COUNT_ONES(ours ^ load_word(b, column, word, width));
    }
  }
  sums[LOCAL_ID] = differ;
  BARRIER();
  if (lane == 0 && row < rows) {
    for (u32 i = 1; i < lanes; ++i) differ += sums[LOCAL_ID + i];
    write_result(RESULT_ARGUMENTS, at, column, differ);
  }
}

// DEPTH words of TILE rows, word by word. The odd stride spreads a row over the memory's banks.
FUNCTION void load_tile(LOCAL u64* tile, GLOBAL const u8* rows, u64 count, u64 first_row,
                        u32 first_word, u32 width) {
  for (u32 i = LOCAL_ID; i < TILE * DEPTH; i += GROUP_SIZE) {
    const u64 row = first_row + i / DEPTH;
    const u32 word = first_word + i % DEPTH;
    tile[i % DEPTH * (TILE + 1) + i / DEPTH] =
        row < count && 8 * word < width ? load_word(rows, row, word, width) : 0;
  }
}

// A group is SIDE by SIDE threads, each of which keeps REACH by REACH counts in registers.
KERNEL_OF_SIZE(GROUP_SIZE)
product_tiles(GLOBAL const u8* a, u64 rows, GLOBAL const u8* b, u64 columns, u32 width,
              RESULT_PARAMETERS) {
  LOCAL_ARRAY u64 a_tile[DEPTH * (TILE + 1)];
  LOCAL_ARRAY u64 b_tile[DEPTH * (TILE + 1)];
  const u64 across = (columns + TILE - 1) / TILE;
  const u64 first_row = GROUP_ID / across * TILE, first_column = GROUP_ID % across * TILE;
  const u32 y = LOCAL_ID / SIDE, x = LOCAL_ID % SIDE;

  u32 differ[REACH * REACH];
  UNROLL
  for (u32 i = 0; i < REACH * REACH; ++i) differ[i] = 0;
  for (u32 first = 0; 8 * first < width; first += DEPTH) {
    load_tile(a_tile, a, rows, first_row, first, width);
    load_tile(b_tile, b, columns, first_column, first, width);
    BARRIER();
    for (u32 word = 0; word < DEPTH && 8 * (first + word) < width; ++word) {
      UNROLL
      for (u32 i = 0; i < REACH * REACH; ++i) {
        differ[i] += COUNT_ONES(a_tile[word * (TILE + 1) + i / REACH * SIDE + y] ^
                                b_tile[word * (TILE + 1) + i % REACH * SIDE + x]);
      }
    }
    BARRIER();
  }
  UNROLL
  for (u32 i = 0; i < REACH * REACH; ++i) {
    const u64 row = first_row + i / REACH * SIDE + y, column = first_column + i % REACH * SIDE + x;
    if (row < rows && column < columns) {
      write_result(RESULT_ARGUMENTS, row * columns + column, column, differ[i]);
    }
  }
}
