#include "raise/whole_loops.hpp"

#include <numeric>

#include "ir/arithmetic.hpp"
#include "raise/dependences.hpp"
#include "raise/folds.hpp"
#include "raise/place.hpp"
#include "raise/privates.hpp"
#include "raise/simplify.hpp"

namespace ricci {
namespace {

/// Roughly, the operations in one iteration of the statements, where they compute what they share once.
double weight_of(const Program& program, std::span<const Item> items) {
  std::set<const Expr*> seen;
  double weight = 0;
  const auto count = [&](const Expr& expr) {
    const bool is_slow = is_call(expr) || expr.is(Op::floor_divide) || expr.is(Op::modulo);
    if (!expr.operands.empty() && seen.insert(&expr).second) weight += is_slow ? budget::function_weight : 1;
  };
  for_each_statement(items, [&](const Statement& statement) {
    for (const ExprId part : parts_of(program, statement)) program.exprs.for_each_under(part, count);
  });
  return weight;
}

class WholeLoop {
 public:
  WholeLoop(TreeBuilder& builder, Control loop, const Surroundings& around)
      : builder_(builder),
        program_(builder.program),
        tuning_(builder.tuning),
        loop_(std::move(loop)),
        around_(around) {}

  std::optional<Items> instead_of(const Items& parts, bool may_race) {
    if (!is_narrow() || may_stall() || !note_passes(parts)) return std::nullopt;
    const double weight = weight_of(program_, loop_.body);
    const bool repeats = scatters_widely_ && all_passes_ >= budget::repeated_passes * weight;
    if (scatters_by_row_ || repeats || suits_threads_) {
      if (auto made = in_threads(may_race && tuning_.atomic_steps != 0, scatters_by_row_ || suits_threads_))
        return made;
    }
    const auto share = static_cast<double>(tuning_.serial_share);
    if (share == 0 || !(repeats || weight <= share * serial_passes_)) return std::nullopt;
    return in_order();
  }

 private:
  bool is_short(IndexId index) {
    return program_.is_fixed(index) && builder_.sizes.steps(index).count <= tuning_.unroll_items;
  }

  /// Whether a step has one long loop at most, and nothing else that threads or lanes could share.
  bool is_narrow() {
    bool fits = true;
    for_each_statement(loop_.body, [&](const Statement& statement) {
      const auto are_short = [&](const std::vector<IndexId>& indices) {
        return all_of(indices, [&](IndexId index) { return is_short(index); });
      };
      fits = fits && !is_half(program_.arrays[statement.array].type) && are_short(indices_of(statement.loops)) &&
             all_of(uses_in(program_, statement), [&](const Use& use) { return are_short(use.within); });
    });
    return fits && find_inner(loop_.body);
  }

  bool find_inner(const Items& items) {
    const auto is_wide = [&](const Control& control) { return !control.condition && !is_short(control.index); };
    return all_of(items, [&](const Item& item) {
      const Control* const control = item.control();
      if (!control) return true;
      if (!is_wide(*control)) return find_inner(control->body);
      return !std::exchange(inner_, control->index) && !any_control(control->body, is_wide);
    });
  }

  /// Whether it adds to its element in float32, and need not.
  bool is_float32_sum(const Statement& statement) {
    const DType type = program_.arrays[statement.array].type;
    if (!is_inexact(type) || component_of(type) != DType::float32) return false;
    const auto fold = builder_.own_fold(statement);
    return fold && fold->op == Op::add && builder_.may_reorder(Op::add, type);
  }

  /// Whether an element may take more items than a float32 can count. A pass of its own would keep them all, unless it
  /// is ragged.
  bool may_stall() {
    const auto steps = [&](IndexId index) { return static_cast<double>(builder_.sizes.steps(index).count); };
    const auto moves = [&](ExprId id) { return program_.exprs.index(loop_.index) == id; };
    bool shares = false;
    for_each_statement(loop_.body, [&](const Statement& statement) {
      shares = shares ||
               (!statement.subscripts.empty() && !any_of(statement.subscripts, moves) && is_float32_sum(statement));
    });
    return shares && steps(loop_.index) * (inner_ && program_.is_fixed(*inner_) ? steps(*inner_) : 1) >
                         static_cast<double>(hardware::float32_integers);
  }

  /// Float32 totals are held wider, as a reduction would not have let their errors grow with the steps.
  Items in_order() {
    std::map<ArrayId, const Statement*> totals;
    Arrays others;
    for (const Touch& touch : touches_of(program_, loop_.body)) {
      const bool adds = builder_.is_scalar(touch.array) && touch.statement && touch.statement->array == touch.array &&
                        is_float32_sum(*touch.statement);
      if (adds) totals.emplace(touch.array, touch.statement);
      if (!adds) others.insert(touch.array);
    }
    Exprs& exprs = builder_.exprs;
    Items made;
    Items after;
    std::map<ArrayId, ArrayId> wider;
    for (const auto& [array, like] : totals) {
      if (others.contains(array)) continue;
      const DType type = program_.arrays[array].type;
      const ArrayId wide = wider[array] = builder_.add_scalar(program_.arrays[array].name, widest(kind_of(type)));
      made.emplace_back(
          builder_.assignment(*like, wide, {}, exprs.convert(builder_.load(array, {}), widest(kind_of(type)))));
      after.emplace_back(builder_.assignment(*like, array, {}, exprs.convert(builder_.load(wide, {}), type)));
    }
    change_statements(loop_.body, [&](Statement& statement) {
      if (!wider.contains(statement.array)) return;
      const ExprId item = builder_.own_fold(statement).value().item;
      statement.array = wider[statement.array];
      statement.value = exprs.apply(Op::add, builder_.load(statement.array, {}),
                                    exprs.convert(item, program_.arrays[statement.array].type));
    });
    loop_.runner = Runner::thread;
    made.emplace_back(std::move(loop_));
    append(made, std::move(after));
    return made;
  }

  /// The longest axis that the inner loop runs along, in an array that has a row for each step; or 0.
  std::int64_t row_length() {
    std::int64_t length = 0;
    for (const Touch& touch : touches_of(program_, loop_.body)) {
      const auto moves_with = [&](IndexId index) {
        return [&, index](ExprId id) { return program_[id].formula && contains(program_[id].free, index); };
      };
      const auto along = std::ranges::find_if(touch.subscripts, moves_with(inner_.value()));
      if (along == touch.subscripts.end() || !any_of(touch.subscripts, moves_with(loop_.index))) continue;
      const auto axis = static_cast<std::size_t>(along - touch.subscripts.begin());
      length = std::max(length, builder_.sizes.extent(touch.array, axis));
    }
    return length;
  }

  /// Returns whether several of the parts take all the iterations.
  bool note_passes(const Items& parts) {
    std::size_t passes = 0;
    bool has_threads = false;
    for (const Item& part : parts) {
      const Statement* const statement = part.statement();
      if (statement && statement->loops.size() < (inner_ ? 2 : 1) && !builder_.has_reduction_in(*statement)) continue;
      const double weight = weight_of(program_, {&part, 1});
      ++passes;
      all_passes_ += weight;
      has_threads = has_threads || (!statement && part.control()->runner == Runner::threads);
      if (!statement || (program_.are_formulas(statement->subscripts) && !program_.has_ragged_loop(*statement)))
        continue;
      const Update update = classify_update(program_, *statement, &builder_.sizes);
      const bool is_ragged = is_ragged_scatter(builder_, *statement);
      const std::int64_t bins = builder_.sizes.element_count(statement->array);
      scatters_by_row_ = scatters_by_row_ || is_ragged;
      scatters_widely_ = scatters_widely_ || (update.kind == UpdateKind::adds &&
                                              bins > tuning_.private_bytes / bytes_of(program_[statement->value].type));
      if (update.independent.empty() && (is_ragged || update.kind == UpdateKind::rewrites)) serial_passes_ += weight;
    }
    if (inner_ && passes > 1) {
      const std::int64_t length = row_length();
      const std::int64_t steps = builder_.sizes.steps(loop_.index).count;
      // Threads that have a row each read it slowly if it is long, and a CPU's steps take turns only when apart.
      suits_threads_ = program_.has_formula_range(*inner_)
                           ? length == 0 && has_threads && steps >= tuning_.whole_threads && tuning_.jammed_steps < 2
                           : length > 0 && length <= tuning_.whole_row && steps >= tuning_.full_rows;
    }
    return passes > 1;
  }

  /// Whether the body only adds to the array, and may do so in an order that differs from call to call.
  bool may_race_on(ArrayId array, const Items& body) {
    const DType type = program_.arrays[array].type;
    bool collides_by_data = !is_inexact(type) || (inner_ && !program_.has_formula_range(*inner_));
    const auto only_adds = [&](const Touch& touch) {
      if (touch.array != array) return true;
      collides_by_data = collides_by_data || !program_.are_formulas(touch.subscripts);
      const auto fold =
          touch.statement && touch.statement->array == array ? builder_.own_fold(*touch.statement) : std::nullopt;
      return fold && fold->op == Op::add;
    };
    // Threads would queue for a few bins, where a pass of its own keeps them private.
    if (!scatters_by_row_ && builder_.sizes.element_count(array) <= tuning_.private_bytes / bytes_of(type))
      return false;
    return !builder_.is_scalar(array) && bytes_of(type) >= 4 && builder_.may_reorder(Op::add, type) &&
           all_of(touches_of(program_, body), only_adds) && collides_by_data;
  }

  std::optional<Items> in_threads(bool may_race, bool may_be_independent) {
    Control loop = loop_;
    change_statements(loop.body, [&](Statement& statement) {
      const Arrays own = {statement.array};
      if (builder_.is_scalar(statement.array)) finding_extremes(builder_, own)(statement);
    });
    const std::size_t totals = take_totals_apart(builder_, loop, Totals::all);
    Items after;
    for (std::size_t k = 0; k < totals; ++k) {
      Item& total = loop.body[loop.body.size() - 1 - k];
      const ArrayId part = program_[builder_.own_fold(*total.statement()).value().item].as<Load>()->array;
      if (!Expansion::steps_for(builder_, part, loop.index)) return std::nullopt;
      const Expansion parts(builder_, part, loop.index);
      parts.replace_in({&total, 1});
      const auto reduced = as_reduction(builder_, *total.statement(), loop.index);
      if (!reduced) return std::nullopt;
      append(after, *reduced);
      total = parts.copy_out(*total.statement());
    }

    const Arrays privates = privates_of(builder_, loop, around_);
    const Arrays written = arrays_written(loop.body);
    Dependences::Group all(loop.body.size());
    std::iota(all.begin(), all.end(), 0);
    Arrays shared;
    for (const ArrayId array : written) {
      if (builder_.is_scalar(array) && privates.contains(array) && !around_.live.contains(array)) continue;
      Arrays others = written;
      others.erase(array);
      if (!Dependences(builder_, loop, around_, others).is_carried(all) && !builder_.is_scalar(array)) continue;
      if (!may_race || !may_race_on(array, loop.body)) return std::nullopt;
      shared.insert(array);
    }
    if (shared.empty() && !may_be_independent) return std::nullopt;
    add_atomically(loop, shared);
    loop.runner = Runner::threads;
    after.insert(after.begin(), std::move(loop));
    return after;
  }

  /// What a step's inner loop adds to one element is added up first.
  void add_atomically(Control& loop, const Arrays& shared) {
    std::map<ExprId, ArrayId> sums;
    Items before;
    Items after;
    const auto is_steady = [&](ExprId id) {
      return program_[id].formula && all_of(program_[id].free, [&](IndexId index) {
               return index == loop.index || contains(indices_of(around_.outer), index);
             });
    };
    change_statements(loop.body, [&](Statement& statement) {
      if (!shared.contains(statement.array)) return;
      const ExprId old = builder_.old_value(statement);
      Statement once = builder_.assignment(statement, statement.array, statement.subscripts, old);
      statement.is_atomic = !inner_ || !all_of(statement.subscripts, is_steady) || builder_.may_fail(once);
      if (statement.is_atomic) return;
      const DType type = program_[old].type;
      if (!sums.contains(old)) {
        const ArrayId sum = sums[old] = builder_.add_scalar(program_.arrays[statement.array].name, type);
        before.emplace_back(
            builder_.assignment(statement, sum, {}, builder_.exprs.literal(neutral(Op::add, type), type)));
        once.value = builder_.exprs.apply(Op::add, old, builder_.load(sum, {}));
        once.is_atomic = true;
        after.emplace_back(std::move(once));
      }
      statement.array = sums[old];
      statement.subscripts.clear();
      replacing(program_, {{old, builder_.load(statement.array, {})}})(statement);
    });
    append(before, std::move(loop.body));
    append(before, std::move(after));
    loop.body = std::move(before);
  }

  TreeBuilder& builder_;
  Program& program_;
  const Tuning& tuning_;
  Control loop_;
  const Surroundings& around_;
  std::optional<IndexId> inner_;  ///< of the one long loop in a step

  // Of the passes that distribution has made.
  double all_passes_ = 0;         ///< their weight
  double serial_passes_ = 0;      ///< that of the scatters which a CPU takes in order
  bool scatters_by_row_ = false;  ///< one has a thread for each step anyway
  bool scatters_widely_ = false;  ///< one adds to more bins than stay private
  bool suits_threads_ = false;  ///< a thread for each step would take the inner loop about as fast as one of them does
};

}  // namespace

bool may_stay_whole(TreeBuilder& builder, const Control& loop) {
  return !loop.condition && builder.program.is_fixed(loop.index) &&
         builder.sizes.steps(loop.index).count >= builder.tuning.whole_steps;
}

std::optional<Items> kept_whole(TreeBuilder& builder, Control loop, const Items& parts, const Surroundings& around,
                                bool may_race) {
  return WholeLoop(builder, std::move(loop), around).instead_of(parts, may_race);
}

}  // namespace ricci
