// The graphs of a stack of images (Chen, Yang and Kumara 2018, Eqs. 4 to 7), built on the device.
//
// Pixels are sorted into a k-d tree over position and intensity, so that linked pixels share
// words. A point has the axes z, y, x and then the channels; a missing pixel is NaN on every axis.
#include "graph.cuh"

constexpr int SPATIAL_AXES = 3;

// Coordinate `axis` of one pixel of an image of shape (channels, depth, height, width).
__device__ __forceinline__ double load_coordinate(const double* image, int pixel_count, int height,
                                                  int width, int axis, int pixel) {
  if (axis >= SPATIAL_AXES) return image[i64(axis - SPATIAL_AXES) * pixel_count + pixel];
  if (isnan(image[pixel])) return image[pixel];
  return axis == 2 ? pixel % width : axis == 1 ? pixel / width % height : pixel / width / height;
}

// One level of the tree. A key holds, from the top, the cell, `rank_bits` of the coordinate on the
// cell's widest axis, and `index_bits` of the pixel index: sorting the keys halves every cell.
// `sorted_keys` are those of the previous level, or null. Each warp estimates the widest axis from
// the same 64 pixels of its cell. `scales` is (images, axes).
__global__ void compute_split_keys(const double* __restrict__ values, int image_count,
                                   int axis_count, int pixel_count, int height, int width,
                                   const double* __restrict__ scales, i64 cell_size, int rank_bits,
                                   int index_bits, const u64* __restrict__ sorted_keys,
                                   u64* __restrict__ keys) {
  const int lane = threadIdx.x % WARP, warps_per_image = (pixel_count + WARP - 1) / WARP;
  const i64 image = get_warp_index() / warps_per_image;
  if (image >= image_count) return;
  const int row = get_warp_index() % warps_per_image * WARP + lane;
  const i64 cell_start = row / cell_size * cell_size, offset = image * pixel_count;
  const i64 cell_length = min(cell_size, pixel_count - cell_start);
  const double* pixels = values + offset * (axis_count - SPATIAL_AXES);
  const auto find_pixel = [&](i64 index) {
    return int(sorted_keys ? sorted_keys[offset + index] & ((1ull << index_bits) - 1) : index);
  };
  int samples[2];
  for (int half = 0; half < 2; ++half) {
    // The jitter keeps the stride from being a multiple of the image width.
    const int sample = lane + WARP * half;
    samples[half] = find_pixel(cell_start + (64 * sample + 37 * sample % 64) * cell_length / 4096);
  }
  int widest_axis = 0;
  double max_variance = -1, centre = 0;
  for (int axis = 0; axis < axis_count; ++axis) {
    const double a = load_coordinate(pixels, pixel_count, height, width, axis, samples[0]);
    const double b = load_coordinate(pixels, pixel_count, height, width, axis, samples[1]);
    const double sum = sum_lanes((isnan(a) ? 0 : a) + (isnan(b) ? 0 : b));
    const double mean = sum / max(1, sum_lanes(!isnan(a) + !isnan(b)));
    const double scale = scales[image * axis_count + axis];
    const double step_a = isnan(a) ? 0 : (a - mean) * scale;
    const double step_b = isnan(b) ? 0 : (b - mean) * scale;
    const double variance = sum_lanes(step_a * step_a + step_b * step_b);
    if (variance > max_variance) max_variance = variance, widest_axis = axis, centre = mean;
  }
  if (row >= pixel_count) return;
  const int pixel = find_pixel(row);
  const double coordinate = load_coordinate(pixels, pixel_count, height, width, widest_axis, pixel);
  const float position = (coordinate - centre) * scales[image * axis_count + widest_axis];
  // Only a missing pixel has the largest rank, so the nodes are an image's first rows.
  const u32 bits = __float_as_uint(position), max_rank = (1u << rank_bits) - 1;
  const u32 ordered = (bits >> 31 ? ~bits : bits | 1u << 31) >> (32 - rank_bits);
  const u32 rank = isnan(coordinate) ? max_rank : min(ordered, max_rank - 1);
  const u64 cell = image * warps_per_image + cell_start / WARP;
  keys[offset + row] = (cell << rank_bits | rank) << index_bits | pixel;
}

// Writes `points` (images, axes, pixels) in tree order, and `rows` (images, pixels), the row of
// each pixel.
__global__ void gather_points(const double* __restrict__ values, int image_count, int axis_count,
                              int pixel_count, int height, int width, int index_bits,
                              const u64* __restrict__ sorted_keys, double* __restrict__ points,
                              int* __restrict__ rows) {
  const i64 index = i64(blockIdx.x) * blockDim.x + threadIdx.x, image = index / pixel_count;
  if (image >= image_count) return;
  const int row = index % pixel_count, pixel = sorted_keys[index] & ((1ull << index_bits) - 1);
  const double* pixels = values + image * pixel_count * (axis_count - SPATIAL_AXES);
  rows[image * pixel_count + pixel] = row;
  for (int axis = 0; axis < axis_count; ++axis)
    points[(image * axis_count + axis) * pixel_count + row] =
        load_coordinate(pixels, pixel_count, height, width, axis, pixel);
}

// The bounds of each run of `run_length` entries in each of `line_count` lines. NaN is skipped.
__global__ void merge_boxes(const double* __restrict__ lows, const double* __restrict__ highs,
                            i64 line_count, int line_length, int run_length,
                            double* __restrict__ merged_lows, double* __restrict__ merged_highs) {
  const int run_count = (line_length + run_length - 1) / run_length;
  const i64 index = i64(blockIdx.x) * blockDim.x + threadIdx.x, line = index / run_count;
  if (line >= line_count) return;
  const i64 start = line * line_length + index % run_count * run_length;
  const i64 stop = min(start + run_length, (line + 1) * line_length);
  double low = lows[start], high = highs[start];
  for (i64 k = start + 1; k < stop; ++k) low = fmin(low, lows[k]), high = fmax(high, highs[k]);
  merged_lows[index] = low, merged_highs[index] = high;
}

// One image's boxes of shape (axes, count), and the table of limits that they are tested against.
// A point is a box whose bounds are equal.
struct Boxes {
  const double *lows, *highs, *limits;
  int count;
};

// Writes the non-zero words of each row from `first_row` on, with one warp a row. If `words` is
// null it only counts them, into the entry of `starts` after the row's, and writes `degrees`.
// `tables` is (images, 2, size_z, size_y, size_x): the limits, and their decreasing envelope.
// A block is 64 points, and a group is 32 blocks.
__global__ void link_pixels(const double* __restrict__ points,
                            const double* __restrict__ block_lows,
                            const double* __restrict__ block_highs,
                            const double* __restrict__ group_lows,
                            const double* __restrict__ group_highs, int axis_count, int pixel_count,
                            const double* __restrict__ tables, int size_z, int size_y, int size_x,
                            i64 first_row, i64 stop_row, i64* __restrict__ starts,
                            double* __restrict__ degrees, int* __restrict__ columns,
                            u64* __restrict__ words) {
  const i64 index = first_row + get_warp_index(), image = index / pixel_count;
  if (index >= stop_row) return;
  const int lane = threadIdx.x % WARP, row = index % pixel_count;
  const int block_count = (pixel_count + 63) / 64, group_count = (block_count + WARP - 1) / WARP;
  const i64 table_size = i64(size_z) * size_y * size_x, line = image * axis_count;
  const double *limits = tables + 2 * image * table_size, *envelope = limits + table_size;
  const double* image_points = points + line * pixel_count;
  const Boxes pixels{image_points, image_points, limits, pixel_count};
  const Boxes blocks{block_lows + line * block_count, block_highs + line * block_count, envelope,
                     block_count};
  const Boxes groups{group_lows + line * group_count, group_highs + line * group_count, envelope,
                     group_count};

  // Bit i of the result: whether box `first + i` is within the limit of this row's pixel.
  const auto test_boxes = [&](const Boxes& boxes, int first) {
    const int box = min(first + lane, boxes.count - 1);
    const auto compute_gap = [&](int axis) {
      const double own = image_points[i64(axis) * pixel_count + row];
      const double low = boxes.lows[i64(axis) * boxes.count + box];
      const double high = boxes.highs[i64(axis) * boxes.count + box];
      return own > high ? own - high : own >= low ? 0 : low - own;  // NaN if either is missing
    };
    const int dz = fmin(compute_gap(0), size_z - 1.0), dy = fmin(compute_gap(1), size_y - 1.0);
    const int dx = fmin(compute_gap(2), size_x - 1.0);
    double difference = compute_gap(SPATIAL_AXES);
    if (axis_count > SPATIAL_AXES + 1) {
      difference = add_square(0.0, difference);
      for (int axis = SPATIAL_AXES + 1; axis < axis_count; ++axis)
        difference = add_square(difference, compute_gap(axis));
    }
    const bool is_near = difference <= boxes.limits[(i64(dz) * size_y + dy) * size_x + dx];
    return __ballot_sync(ALL_LANES, is_near && first + lane < boxes.count);
  };

  i64 position = words ? starts[index + image] : 0;
  int degree = 0;
  for (int first_group = 0; first_group < group_count; first_group += WARP) {
    for (u32 near_groups = test_boxes(groups, first_group); near_groups;
         near_groups &= near_groups - 1) {
      const int first_block = (first_group + __ffs(near_groups) - 1) * WARP;
      for (u32 near_blocks = test_boxes(blocks, first_block); near_blocks;
           near_blocks &= near_blocks - 1) {
        const int block = first_block + __ffs(near_blocks) - 1;
        u64 word = test_boxes(pixels, 64 * block);
        word |= u64(test_boxes(pixels, 64 * block + WARP)) << WARP;
        if (block == row / 64) word &= ~(1ull << row % 64);
        if (word && words && lane == 0) words[position] = word, columns[position] = block;
        position += word != 0;
        degree += __popcll(word);
      }
    }
  }
  if (!words && lane == 0) starts[index + image + 1] = position, degrees[index] = degree;
}
