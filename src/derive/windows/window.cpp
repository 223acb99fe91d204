#include "derive/windows/window.hpp"

#include <numeric>

#include "derive/windows/fixed_width.hpp"
#include "derive/windows/quantity.hpp"
#include "ir/extremes.hpp"

namespace ricci::windows {
namespace {

/// No index goes further from 0, so that no position wraps.
constexpr std::int64_t farthest_index = std::int64_t{1} << 36;
/// Items for each range that varies, beyond which ranges are taken to lie apart, as segments do.
constexpr double items_per_range = 8;

bool compares(const Expr& expr) {
  return expr.is(Op::less) || expr.is(Op::less_equal) || expr.is(Op::equal) || expr.is(Op::not_equal);
}

/// The form of an affine integer, or of the left side of a comparison of two less its right.
std::optional<Affine> form_of(ProgramBuilder& builder, const Expr& expr, ExprId id) {
  if (!compares(expr)) return small_affine(builder.sizes, id);
  if (!all_of(expr.operands, [&](ExprId side) { return small_affine(builder.sizes, side); })) return std::nullopt;
  return small_affine(builder.sizes, builder.exprs.apply(Op::subtract, expr.operands[0], expr.operands[1]));
}

/// One in which terms that cancel are gone.
ExprId collected(ProgramBuilder& builder, ExprId id) {
  const Expr& expr = builder.exprs[id];
  const auto form = form_of(builder, expr, id);
  if (!form) return id;
  const ExprId sum = expression_of(builder.exprs, *form);
  if (!compares(expr)) return sum;
  return builder.settled(builder.exprs.apply(expr.as<Apply>()->op, sum, builder.exprs.integer(0)));
}

/// The largest affine parts of a reduction's items that depend on the index, with those in subscripts first.
std::vector<Affine> forms_with(ProgramBuilder& builder, const Expr& reduction, IndexId index) {
  std::array<std::vector<Affine>, 2> found;
  std::set<std::pair<ExprId, bool>> seen;
  std::vector<std::pair<ExprId, bool>> pending = {{reduction.operands[1], false}, {reduction.operands[0], false}};
  while (!pending.empty()) {
    const auto [id, is_subscript] = pending.back();
    pending.pop_back();
    const Expr& expr = builder.exprs[id];
    if (!contains(expr.free, index) || !seen.emplace(id, is_subscript).second) continue;
    if (const auto form = form_of(builder, expr, id)) {
      if (form->coefficients.contains(index)) found[is_subscript ? 0 : 1].push_back(*form);
      continue;
    }
    for (const ExprId operand : expr.operands) pending.emplace_back(operand, is_subscript || expr.as<Load>());
  }
  found[0].insert(found[0].end(), found[1].begin(), found[1].end());
  return found[0];
}

/// The values of `position`, which is at most shifted in a subscript of the items, for which that is in bounds.
std::optional<Interval> reach_in_arrays(ProgramBuilder& builder, const Expr& reduction, const Affine& position) {
  std::optional<Interval> reach;
  const auto add_axes = [&](const Expr& load) {
    for (std::size_t axis = 0; load.as<Load>() && axis < load.operands.size(); ++axis) {
      const auto form = small_affine(builder.sizes, load.operands[axis]);
      if (!form || form->coefficients != position.coefficients) continue;
      const Interval own{-form->constant, builder.sizes.extent(load.as<Load>()->array, axis) - 1 - form->constant};
      if (!reach || own.high - own.low > reach->high - reach->low) reach = own;
    }
  };
  builder.exprs.for_each_under(reduction.operands[0], add_axes);
  builder.exprs.for_each_under(reduction.operands[1], add_axes);
  return reach;
}

double points_of(ProgramBuilder& builder, const std::vector<IndexId>& indices) {
  double points = 1;
  for (const IndexId index : indices)
    points *= builder.program.is_fixed(index) ? static_cast<double>(builder.sizes.steps(index).count) : 1;
  return points;
}

}  // namespace

bool are_segments(ProgramBuilder& builder, const Range& range) {
  const auto follow = [&](const Expr& a, const Expr& b) {
    if (!a.as<Load>() || !b.as<Load>() || a.as<Load>()->array != b.as<Load>()->array) return false;
    for (std::size_t axis = 0; axis < a.operands.size(); ++axis) {
      const Quantity one(builder.exprs, a.operands[axis]);
      const auto gap = builder.sizes.affine(one - b.operands[axis]);
      const bool is_next =
          gap && gap->coefficients.empty() ? std::abs(gap->constant) == 1 : one + 1 == b.operands[axis];
      if (is_next && !builder.exprs[one].uniform()) return true;
    }
    return false;
  };
  return builder.exprs.any_under(range.start, [&](const Expr& a) {
    return a.as<Load>() && builder.exprs.any_under(range.stop, [&](const Expr& b) { return follow(a, b); });
  });
}

std::optional<Window> Window::find(ProgramBuilder& builder, const Tuning& tuning, ExprId reduction, Place place,
                                   std::int64_t least_width) {
  Window window(builder, std::move(place));
  window.reduction = reduction;
  const Expr& expr = builder.exprs[reduction];
  const std::vector<IndexId>& indices = expr.as<Reduce>()->indices;
  if (!builder.program.are_fixed(indices))
    return indices.size() == 1 && window.add_varying_slide(tuning) ? std::optional(window) : std::nullopt;

  if (points_of(builder, indices) < static_cast<double>(tuning.sliding_items)) return std::nullopt;
  double items = 1;
  double shared = 1;  // the reductions that each item is in
  for (const IndexId index : indices) {
    if (!window.add_fixed_slide(index, least_width)) continue;
    const Slide& slide = window.slides.back();
    items *= static_cast<double>(slide.width);
    shared *=
        static_cast<double>(slide.width) * points_of(builder, {slide.mover}) / points_of(builder, {slide.position});
  }
  const std::int64_t least = std::max(tuning.sliding_items, window.slides.size() > 1 ? tuning.window_items + 1 : 0);
  const bool pays = !window.slides.empty() && items >= static_cast<double>(least) &&
                    2 * shared >= static_cast<double>(tuning.sliding_items) &&
                    items * points_of(builder, expr.free) >= static_cast<double>(tuning.special_work);
  return pays && window.take_into_items() ? std::optional(window) : std::nullopt;
}

bool Window::is_row(IndexId index) const {
  if (place_.given.contains(index) || !builder_->program.is_fixed(index)) return false;
  const Steps steps = builder_->sizes.steps(index);
  const auto is_near = [](std::int64_t value) { return -farthest_index < value && value < farthest_index; };
  return steps.count > 0 && is_near(steps.start) && is_near(steps.last());
}

/// With the mover that has the least shift, and then the most values.
std::optional<Slide> Window::direction_of(IndexId index) const {
  const Expr& expr = builder_->exprs[reduction];
  std::optional<Slide> best;
  const auto cost = [&](const Slide& slide) {
    return std::pair(slide.shift, -builder_->sizes.steps(slide.mover).count);
  };
  for (const Affine& form : forms_with(*builder_, expr, index)) {
    const std::int64_t own = form.coefficients.at(index);
    for (const auto& [mover, coefficient] : form.coefficients) {
      const auto moves = [&, other = mover](const Slide& slide) { return slide.mover == other; };
      if (!contains(expr.free, mover) || !is_row(mover) || any_of(slides, moves)) continue;
      const std::int64_t unit = std::gcd(own, coefficient) * (coefficient > 0 ? 1 : -1);
      const Slide slide{.index = index, .mover = mover, .scale = own / unit, .shift = coefficient / unit};
      if ((std::abs(slide.scale) == 1 || slide.shift == 1) && (!best || cost(slide) < cost(*best))) best = slide;
    }
    if (best) break;
  }
  return best;
}

bool Window::add_fixed_slide(IndexId index, std::int64_t least_width) {
  const Steps own = builder_->sizes.steps(index);
  auto slide = is_row(index) && own.count >= least_width ? direction_of(index) : std::nullopt;
  if (!slide) return false;
  const Steps moves = builder_->sizes.steps(slide->mover);
  const std::int64_t origin = std::min(moves.start, moves.last());
  slide->width = own.count;
  slide->dilation = std::abs(slide->scale * own.step);
  slide->is_reversed = slide->scale * own.step < 0;
  slide->low = slide->shift * origin + slide->scale * (slide->is_reversed ? own.last() : own.start);
  slide->first = expression_of(builder_->exprs, {-slide->shift * origin, {{slide->mover, slide->shift}}});
  slide->starts = (slide->shift * std::abs(moves.last() - moves.start) / slide->dilation + 1) * slide->dilation;
  slide->position = builder_->add_index(slide->starts + (slide->width - 1) * slide->dilation);
  slides.push_back(*slide);
  return true;
}

bool Window::add_varying_slide(const Tuning& tuning) {
  Exprs& exprs = builder_->exprs;
  const Expr& expr = exprs[reduction];
  const IndexId index = expr.as<Reduce>()->indices[0];
  const Range range = range_of(expr, 0);
  const std::int64_t step = builder_->sizes.integer(range.step);
  if ((step != 1 && step != -1) || are_segments(*builder_, range) ||
      most_count(builder_->program, builder_->sizes, range).value_or(endless) < tuning.sliding_items)
    return false;

  // An index that is not in the range picks a row.
  const auto moving = direction_of(index);
  const bool moves =
      moving && std::abs(moving->scale) == 1 &&
      (contains(exprs[range.start].free, moving->mover) || contains(exprs[range.stop].free, moving->mover));
  Slide slide = moves ? *moving : Slide{.index = index};
  Affine position{0, {{index, slide.scale}}};
  if (moves) position.coefficients[slide.mover] = slide.shift;
  slide.is_reversed = slide.scale * step < 0;
  const auto at = [&](ExprId value) {
    return substitute(builder_->program, expression_of(exprs, position), {{index, value}});
  };
  const ExprId first = at(slide.is_reversed ? exprs.last(range) : range.start);
  const ExprId last = at(slide.is_reversed ? range.start : exprs.last(range));

  Interval line = reach_in_arrays(*builder_, expr, position).value_or(Interval{0, builder_->largest_size() - 1});
  const auto bounds = [&](ExprId end) {
    return exprs[end].formula ? bounds_of(builder_->program, builder_->sizes, end).value_or(line) : line;
  };
  const std::int64_t length = line.high - line.low + 1;
  const Interval ends{bounds(first).low, bounds(last).high};
  if (ends.low > line.low - length) line.low = ends.low;
  if (ends.high < line.high + length) line.high = ends.high;
  const auto items = static_cast<double>(line.high - line.low + 1);
  if (items < static_cast<double>(2 * std::max(tuning.sliding_items, tuning.range_block)) ||
      items * points_of(*builder_, expr.free) < static_cast<double>(tuning.special_work))
    return false;
  slide.low = line.low;
  slide.first = Quantity(exprs, first) - exprs.given(line.low);
  slide.last = Quantity(exprs, last) - exprs.given(line.low);
  slide.position = builder_->add_index(((line.high - line.low) / tuning.range_block + 1) * tuning.range_block);
  slides.push_back(slide);
  for (const IndexId outer : exprs[exprs.count(range)].free) {
    const auto picks_row = [&](const Expr& load) {
      return load.as<Load>() && contains(load.free, index) && contains(load.free, outer);
    };
    if (!place_.given.contains(outer) && !exprs.any_under(reduction, picks_row)) end_movers_.insert(outer);
  }
  return true;
}

/// Makes the indices that do not slide those of a reduction inside the others'.
bool Window::take_into_items() {
  Program& program = builder_->program;
  const Expr& expr = program[reduction];
  Reduce outer = *expr.as<Reduce>();
  Reduce inner = outer;
  const auto is_sliding = [&](IndexId index) {
    return any_of(slides, [&](const Slide& one) { return one.index == index; });
  };
  std::erase_if(inner.indices, is_sliding);
  if (inner.indices.empty()) return true;
  if (is_float_product(expr)) return false;
  std::erase_if(outer.indices, std::not_fn(is_sliding));
  const ExprId item = make_reduce(program, inner, expr.operands[0], expr.operands[1], expr.span);
  reduction = make_reduce(program, outer, item, program.always, expr.span);
  return true;
}

std::optional<ExprId> Window::as_item(ExprId id) const {
  Exprs& exprs = builder_->exprs;
  Values values;
  for (const Slide& slide : slides) {
    if (std::abs(slide.scale) == 1) {
      values[slide.index] = index_at(slide, exprs.index(slide.position));
    } else {
      values[slide.mover] = expression_of(exprs, {slide.low, {{slide.position, 1}, {slide.index, -slide.scale}}});
    }
  }
  const ExprId item =
      Substitution(builder_->program, values, [&](ExprId made) { return collected(*builder_, made); })(id);
  const auto is_axis = [&](IndexId index) {
    const auto is_gone = [&](const Slide& slide) {
      return index == slide.index || (slide.shift != 0 && index == slide.mover);
    };
    return !any_of(slides, is_gone) && !end_movers_.contains(index) && (is_row(index) || place_.given.contains(index));
  };
  // The loop may pass over an item, which then must not reach the user's C++, or a range that data make endless.
  const auto is_unready = [&](const Expr& expr) {
    const auto is_bounded = [&](IndexId index) { return builder_->program.has_formula_range(index); };
    return expr.as<Foreign>() || (expr.as<Reduce>() && !all_of(expr.as<Reduce>()->indices, is_bounded)) ||
           (expr.as<Load>() && place_.unready.contains(expr.as<Load>()->array));
  };
  return all_of(exprs[item].free, is_axis) && !exprs.any_under(item, is_unready) ? std::optional(item) : std::nullopt;
}

bool Window::is_constant(ExprId id) const {
  return !any_of(slides, [&](const Slide& slide) { return contains(builder_->exprs[id].free, slide.index); });
}

ExprId Window::index_at(const Slide& slide, ExprId position) const {
  Exprs& exprs = builder_->exprs;
  Affine rest{slide.low, {}};
  if (slide.shift != 0) rest.coefficients[slide.mover] = -slide.shift;
  const Quantity multiple = Quantity(exprs, position) + expression_of(exprs, rest);
  return multiple.apply(std::abs(slide.scale) == 1 ? Op::multiply : Op::floor_divide, exprs.given(slide.scale));
}

std::vector<IndexId> Window::axes_of(const std::vector<ExprId>& items) const {
  Exprs& exprs = builder_->exprs;
  std::set<IndexId> all;
  for (const Slide& slide : slides) all.insert(slide.position);
  const Expr* widest = nullptr;
  for (const ExprId item : items) {
    all.insert(exprs[item].free.begin(), exprs[item].free.end());
    exprs.for_each_under(item, [&](const Expr& expr) {
      if (expr.as<Load>() && (!widest || expr.free.size() > widest->free.size())) widest = &expr;
    });
  }
  std::erase_if(all, [&](IndexId index) { return place_.given.contains(index); });
  std::vector<IndexId> axes(all.begin(), all.end());
  for (const ExprId subscript : widest ? widest->operands : std::vector<ExprId>{})
    std::stable_partition(axes.begin(), axes.end(),
                          [&](IndexId index) { return !contains(exprs[subscript].free, index); });
  return axes;
}

bool Window::pays_for(const std::vector<IndexId>& axes) const {
  const double items = points_of(*builder_, axes);
  const double room = std::max(4 * static_cast<double>(builder_->largest_size()), double{budget::stored_elements});
  if (items > room || axes.size() + 2 > max_rank) return false;
  std::vector<IndexId> outer = builder_->exprs[reduction].free;
  std::erase_if(outer, [&](IndexId index) { return place_.given.contains(index); });
  return slides[0].has_fixed_width() || items <= items_per_range * points_of(*builder_, outer);
}

}  // namespace ricci::windows
