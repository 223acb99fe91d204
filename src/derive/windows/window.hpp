#pragma once

#include "ir/program_builder.hpp"
#include "tuning/tuning.hpp"

namespace ricci::windows {

/// How one index of a reduction runs along a line of items, which the reductions at other values of `mover` share.
/// Its item is at `position = scale * index + shift * mover - low`.
struct Slide {
  IndexId index{};
  IndexId mover{};  ///< only if `shift` is not 0
  std::int64_t scale = 1;
  std::int64_t shift = 0;
  std::int64_t low = 0;
  IndexId position{};        ///< runs over the line, from 0
  bool is_reversed = false;  ///< the index takes the items from the greatest position down
  ExprId first{};            ///< the least position of one reduction
  ExprId last{};             ///< its greatest, if the ends vary; those may leave the line, or cross

  // Unless the ends vary.
  std::int64_t width = 0;
  std::int64_t dilation = 1;  ///< from one item to the next
  std::int64_t starts = 0;    ///< `first` is below this multiple of the dilation

  [[nodiscard]] bool has_fixed_width() const { return width > 0; }
};

/// A reduction whose items, or parts of them, depend on its indices and their movers only through positions.
class Window {
 public:
  /// Where its summaries would be computed.
  struct Place {
    std::set<ArrayId> unready;  ///< the arrays that cannot be read there
    std::set<IndexId> given;    ///< the indices of the blocks around it
  };

  /// None unless it would save work. A fixed index with fewer than `least_width` values is taken into the items.
  [[nodiscard]] static std::optional<Window> find(ProgramBuilder& builder, const Tuning& tuning, ExprId reduction,
                                                  Place place, std::int64_t least_width);

  /// The same value in terms of positions, if it is one for each item of the line.
  [[nodiscard]] std::optional<ExprId> as_item(ExprId id) const;
  /// Whether it has one value for the whole reduction.
  [[nodiscard]] bool is_constant(ExprId id) const;
  /// The value of a slide's index at a position.
  [[nodiscard]] ExprId index_at(const Slide& slide, ExprId position) const;
  /// The indices that items depend on: the positions, and those of the rows. They are in the order of the subscripts.
  [[nodiscard]] std::vector<IndexId> axes_of(const std::vector<ExprId>& items) const;
  /// Whether arrays with these axes are small enough, and serve enough reductions.
  [[nodiscard]] bool pays_for(const std::vector<IndexId>& axes) const;

  ExprId reduction{};  ///< over the slides' indices alone
  std::vector<Slide> slides;

 private:
  Window(ProgramBuilder& builder, Place place) : builder_(&builder), place_(std::move(place)) {}

  [[nodiscard]] bool is_row(IndexId index) const;
  [[nodiscard]] std::optional<Slide> direction_of(IndexId index) const;
  bool add_fixed_slide(IndexId index, std::int64_t least_width);
  bool add_varying_slide(const Tuning& tuning);
  bool take_into_items();

  ProgramBuilder* builder_;
  Place place_;
  std::set<IndexId> end_movers_;  ///< the indices that move the ends of a range, and pick no row of its items
};

/// Whether each range starts where another stops, as in `range(ptr[i], ptr[i+1])`.
[[nodiscard]] bool are_segments(ProgramBuilder& builder, const Range& range);

}  // namespace ricci::windows
