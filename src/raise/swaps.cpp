#include "raise/swaps.hpp"

#include <utility>

namespace ricci {
namespace {

/// For each array, the one that has its contents.
using Places = std::map<ArrayId, ArrayId>;

/// Copies of some arrays to spares, and then from those to the same arrays in another order.
struct Swap {
  Items* among;
  std::size_t first;
  Items copies;
  Places sources;
};

/// The array that the item copies, if it is a copy of a whole one.
std::optional<ArrayId> source_of(TreeBuilder& builder, const Item& item) {
  const Statement* const copy = item.statement();
  const Load* const load = copy ? builder.program[copy->value].as<Load>() : nullptr;
  if (!load || copy->loops.empty() || !builder.writes_each_element(*copy) ||
      builder.program[copy->value].operands != copy->subscripts)
    return std::nullopt;
  const bool is_alike = builder.program.arrays[load->array].type == builder.program.arrays[copy->array].type &&
                        builder.sizes.shape(load->array) == builder.sizes.shape(copy->array);
  return is_alike ? std::optional(load->array) : std::nullopt;
}

class Swapper {
 public:
  Swapper(TreeBuilder& builder, const Items& all)
      : builder_(builder), program_(builder.program), exprs_(builder.exprs) {
    for (const Touch& touch : touches_of(program_, all)) ++touches_[touch.array];
  }

  Items run(Items items) {
    Items made;
    for (Item& item : items) {
      Control* const control = item.control();
      if (control) control->body = run(std::move(control->body));
      const auto swap = control && !control->is_branch ? swap_in(control->body) : std::nullopt;
      const std::vector<Places> phases = swap ? phases_of(swap->sources) : std::vector<Places>{};
      if (!swap || phases.size() < 2 || phases.size() > budget::swap_period) {
        made.push_back(std::move(item));
        continue;
      }
      bool is_regular = swap->among == &control->body && !control->condition && program_.is_fixed(control->index);
      // An error names its step.
      for_each_statement(control->body,
                         [&](const Statement& one) { is_regular = is_regular && !builder_.may_fail(one); });
      append(made, is_regular ? unrolled(*control, *swap, phases) : counted(*control, *swap, phases));
      has_changed_ = true;
    }
    return made;
  }

  [[nodiscard]] bool has_changed() const { return has_changed_; }

 private:
  std::optional<Swap> swap_at(Items& items, std::size_t first) {
    Places held;
    Arrays arrays;
    std::size_t k = first;
    for (; k < items.size(); ++k) {
      const auto source = source_of(builder_, items[k]);
      if (!source || held.contains(*source)) break;
      const ArrayId spare = items[k].statement()->array;
      if (touches_[spare] != 2 || program_.arrays[spare].argument || contains(program_.results, spare) ||
          builder_.sizes.element_count(spare) * 8 < builder_.tuning.launch_bytes)
        return std::nullopt;
      held[spare] = *source;
      arrays.insert(*source);
    }
    Places sources;
    for (; k < items.size() && !held.empty(); ++k) {
      const auto spare = source_of(builder_, items[k]);
      if (!spare || !held.contains(*spare) || !arrays.contains(items[k].statement()->array)) return std::nullopt;
      sources[items[k].statement()->array] = held.extract(*spare).mapped();
    }
    if (sources.size() < 2 || k - first != 2 * sources.size() || arrays.size() != sources.size()) return std::nullopt;
    const auto copies = std::span(items).subspan(first, k - first);
    return Swap{&items, first, {copies.begin(), copies.end()}, std::move(sources)};
  }

  /// The first among the items, or in their branches.
  std::optional<Swap> swap_in(Items& items) {
    for (std::size_t k = 0; k < items.size(); ++k) {
      Control* const control = items[k].control();
      if (auto swap = !control ? swap_at(items, k) : control->is_branch ? swap_in(control->body) : std::nullopt)
        return swap;
    }
    return std::nullopt;
  }

  /// The places after each number of swaps, until they repeat or are too many.
  static std::vector<Places> phases_of(const Places& sources) {
    Places places;
    for (const auto& [array, source] : sources) places[array] = array;
    std::vector<Places> phases;
    while (!contains(phases, places) && phases.size() <= budget::swap_period) {
      phases.push_back(places);
      for (const auto& [array, source] : sources) places[array] = phases.back().at(source);
    }
    return phases;
  }

  Items placed(std::span<const Item> items, const Places& places) {
    Items made(items.begin(), items.end());
    rename(builder_, made, places);
    return made;
  }

  Items unrolled(const Control& loop, const Swap& swap, const std::vector<Places>& phases) {
    const auto period = std::ssize(phases);
    const std::int64_t count = builder_.sizes.steps(loop.index).count;
    const auto steps = [&](ExprId first, std::int64_t many) {
      Items made;
      for (std::size_t k = 0; std::cmp_less(k, many); ++k) {
        Items step = placed(std::span(loop.body).first(swap.first), phases[k]);
        append(step,
               placed(std::span(loop.body).subspan(swap.first + swap.copies.size()), phases[(k + 1) % phases.size()]));
        const ExprId position = exprs_.plus(first, static_cast<std::int64_t>(k));
        substitute(program_, step, {{loop.index, builder_.value_at(loop.index, position)}});
        append(made, std::move(step));
      }
      return made;
    };
    const IndexId round = program_.add_twin(loop.index, exprs_.range_to(exprs_.given(count / period)), true);
    Items made{
        Control{{round}, steps(exprs_.apply(Op::multiply, exprs_.index(round), exprs_.integer(period)), period)}};
    append(made, steps(exprs_.given(count - count % period), count % period));
    for (std::int64_t k = 0; k < count % period; ++k) append(made, swap.copies);
    return made;
  }

  Items counted(Control& loop, const Swap& swap, const std::vector<Places>& phases) {
    const Statement like = first_statement(swap.copies);
    const ArrayId counter = builder_.add_scalar("swaps", DType::int64);
    const ExprId phase = builder_.load(counter, {});
    const ExprId is_last = exprs_.apply(Op::equal, phase, exprs_.integer(std::ssize(phases) - 1));
    const auto first = swap.among->begin() + static_cast<std::ptrdiff_t>(swap.first);
    *first = builder_.assignment(like, counter, {}, exprs_.select(is_last, exprs_.integer(0), exprs_.plus(phase, 1)));
    swap.among->erase(first + 1, first + std::ssize(swap.copies));
    loop.body = in_each_phase(std::move(loop.body), counter, phases);
    Items made{builder_.assignment(like, counter, {}, exprs_.integer(0)), std::move(loop)};
    for (std::int64_t k = 1; k < std::ssize(phases); ++k)
      append(made, builder_.branch(exprs_.apply(Op::less_equal, exprs_.integer(k), phase), swap.copies));
    return made;
  }

  Items in_each_phase(Items items, ArrayId counter, const std::vector<Places>& phases) {
    Arrays arrays;
    for (const auto& [array, place] : phases[0]) arrays.insert(array);
    const auto counts = [&](const Item& item) { return arrays_written({&item, 1}).contains(counter); };
    const auto uses_them = [&](const Item& item) {
      return intersect(arrays_written({&item, 1}), arrays) || intersect(arrays_read(program_, {&item, 1}), arrays);
    };
    Items made;
    for (auto item = items.begin(); item != items.end();) {
      if (counts(*item) || !uses_them(*item)) {
        if (Control* const branch = item->control(); branch && counts(*item))
          branch->body = in_each_phase(std::move(branch->body), counter, phases);
        made.push_back(std::move(*item++));
        continue;
      }
      auto end = std::find_if(item, items.end(), counts);
      while (!uses_them(*std::prev(end))) --end;
      for (std::size_t k = 0; k < phases.size(); ++k) {
        const ExprId is_now =
            exprs_.apply(Op::equal, builder_.load(counter, {}), exprs_.integer(static_cast<std::int64_t>(k)));
        append(made, builder_.branch(is_now, placed({item, end}, phases[k])));
      }
      item = end;
    }
    return made;
  }

  TreeBuilder& builder_;
  Program& program_;
  Exprs& exprs_;
  std::map<ArrayId, std::size_t> touches_;
  bool has_changed_ = false;
};

}  // namespace

bool swap_roles(TreeBuilder& builder, Items& items) {
  Swapper swapper(builder, items);
  items = swapper.run(std::move(items));
  return swapper.has_changed();
}

}  // namespace ricci
