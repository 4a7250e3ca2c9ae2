// The overlap of bounding boxes, and non-maximum suppression.
#include "ops/boxes/selection.h"

namespace opsmith {

constexpr Choices<3> choices(BoxFormat) { return {"corner", "center", "any_corners"}; }

namespace {

// The formats that MXNet has, in BoxFormat's order.
enum class Format { kCorner, kCenter };

constexpr Choices<2> choices(Format) { return {"corner", "center"}; }

Dims leading_axes(const char* name, const Tensor& boxes) {
  require(boxes.rank() >= 1 && boxes.shape[boxes.rank() - 1] == 4, name,
          " must have shape (..., 4), got ", boxes.shape);
  return boxes.shape.slice(0, boxes.rank() - 1);
}

void box_iou(const Floats& lhs, const Floats& rhs, Format format, Out out) {
  const Dims left = leading_axes("lhs", lhs), right = leading_axes("rhs", rhs);
  require(left.count + right.count <= kMaxRank, "lhs and rhs may have ", kMaxRank,
          " leading axes between them, got ", left.count + right.count);
  with_float_type(lhs.dtype, [&](auto zero) {
    using T = decltype(zero);
    T* const y = allocate<T>(out, Shape().add(left).add(right));
    const Index rows = left.product(), columns = right.product();
    const Overlaps<T> problem{lhs.data<T>(), rhs.data<T>(), y,
                              rows,          columns,       static_cast<BoxFormat>(format)};
    solve(out, problem, rows * ceil_div(columns, problem.kBlock), rows * (columns + 30.0));
  });
}

template <class T>
void convert(T* box, Format to) {
  for (int axis = 0; axis < 2; ++axis) {
    const T first = box[axis], second = box[axis + 2];
    box[axis] = to == Format::kCenter ? first / 2 + second / 2 : first - second / 2;
    box[axis + 2] = to == Format::kCenter ? second - first : first + second / 2;
  }
}

void check_column(const char* name, Index column, Index least, Index span, Index width) {
  require(column >= least && column <= width - span, name, " must be from ", least, " to ",
          width - span, " for data with rows of ", width, ", got ", column);
}

void box_nms(const Floats& data, double overlap_thresh, double valid_thresh, Index topk,
             Index coord_start, Index score_index, Index id_index, Index background_id,
             bool force_suppress, Format in_format, Format out_format, Out out) {
  const int rank = data.rank();
  require(rank >= 2 && data.shape[rank - 1] >= 5,
          "data must have shape (..., boxes, 5 or more), got ", data.shape);
  const Index count = data.shape[rank - 2], width = data.shape[rank - 1];
  check_column("coord_start", coord_start, 0, 4, width);
  check_column("score_index", score_index, 0, 1, width);
  check_column("id_index", id_index, -1, 1, width);
  const SelectionRule rule{overlap_thresh,
                           valid_thresh,
                           background_id,
                           force_suppress,
                           topk,
                           -1,
                           static_cast<BoxFormat>(in_format)};
  rule.check();
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    T* const y = allocate<T>(out, data.shape);
    if (data.size() == 0) return;
    const Index each = count * width;
    const auto set_at = [&](Index image) {
      const T* const x = data.data<T>() + image * each;
      const T* const classes = id_index < 0 ? nullptr : x + id_index;
      return BoxSet<T>{x + coord_start, x + score_index, classes, width, width};
    };
    const auto deliver = [&](Index image, const Index* numbers, Index kept) {
      T* row = y + image * each;
      for (Index i = 0; i < kept; ++i, row += width) {
        std::copy_n(data.data<T>() + image * each + numbers[i] * width, width, row);
        if (in_format != out_format) convert(row + coord_start, out_format);
      }
      std::fill_n(row, (count - kept) * width, T{-1});
    };
    select_boxes<T>(out, data.size() / each, count, rule, set_at, deliver);
  });
}

// The numbers of the boxes that each row of scores keeps, best first, and then -1.
void select_numbers(const Floats& boxes, const Floats& scores, const std::optional<Floats>& classes,
                    double overlap_thresh, std::optional<double> valid_thresh, Index topk,
                    Index most, BoxFormat format, Out out) {
  require(boxes.rank() == 3 && boxes.shape[2] == 4, "boxes must have shape (batch, boxes, 4), got ",
          boxes.shape);
  const Index count = boxes.shape[1];
  require(scores.rank() == 3 && scores.shape[0] == boxes.shape[0] && scores.shape[2] == count,
          "scores must have shape (", boxes.shape[0], ", rows, ", count, "), got ", scores.shape);
  if (classes) {
    require(classes->shape == boxes.shape.slice(0, 2), "classes must have shape ",
            boxes.shape.slice(0, 2), ", got ", classes->shape);
  }
  const SelectionRule rule{overlap_thresh, valid_thresh, std::nullopt, false, topk, most, format};
  rule.check();
  const Index rows = scores.shape[1], slots = most < 0 ? count : min(most, count);
  auto* const y = static_cast<Index*>(
      out.allocate(Shape().add(scores.shape.slice(0, 2)).add(slots), DType::kInt64));
  if (scores.size() == 0 || slots == 0) return;
  with_float_type(boxes.dtype, [&](auto zero) {
    using T = decltype(zero);
    const auto set_at = [&](Index set) {
      const Index first = set / rows * count;
      return BoxSet<T>{boxes.data<T>() + 4 * first, scores.data<T>() + set * count,
                       classes ? classes->data<T>() + first : nullptr, 4, 1};
    };
    const auto deliver = [&](Index set, const Index* numbers, Index kept) {
      std::fill_n(std::copy_n(numbers, kept, y + set * slots), slots - kept, -1);
    };
    select_boxes<T>(out, scores.size() / count, count, rule, set_at, deliver);
  });
}

const Registration kIou = register_function<box_iou>("npx.box_iou", "lhs", "rhs", "format", "out");
const Registration kNms = register_function<box_nms>(
    "npx.box_nms", "data", "overlap_thresh", "valid_thresh", "topk", "coord_start", "score_index",
    "id_index", "background_id", "force_suppress", "in_format", "out_format", "out");
const Registration kSelect = register_function<select_numbers>(
    "npx.box_nms.select", "boxes", "scores", "classes", "overlap_thresh", "valid_thresh", "topk",
    "most", "format", "out");

}  // namespace
}  // namespace opsmith
