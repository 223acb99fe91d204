#include <bit>

#include "classify/algebra.hpp"
#include "ir/memory.hpp"
#include "ir/substitute.hpp"
#include "lower/lowering.hpp"
#include "schedule/scatter/scatters.hpp"
#include "schedule/scatter/scratch_statements.hpp"

namespace ricci {
namespace {

using kernel::sort::digit_bits;

DType type_for(std::int64_t largest) { return largest >> 32 == 0 ? DType::uint32 : DType::uint64; }

class Sorting {
 public:
  Sorting(PlanBuilder& builder, const Statement& statement, const Scatter& scatter)
      : builder_(builder),
        statement_(statement),
        scatter_(scatter),
        own_(builder.program, builder.request.sizes),
        count_(iterations(builder, statement.loops)),
        bins_(builder.size(builder.buffers[statement.array])),
        loop_{own_.add_index(count_)},
        at_(exprs_.index(loop_.index)),
        filters_early_(!exprs_.reads(statement.filter, statement.array)) {}

  void run() {
    write_keys();
    for (int shift = 0; bins_ >> shift != 0; shift += digit_bits) sort_by_digit(shift);
    const ExprId real = is_real();
    const ExprId ends_run = exprs_.both(real, exprs_.either(exprs_.apply(Op::equal, at_, exprs_.given(count_ - 1)),
                                                            exprs_.apply(Op::not_equal, key(0), key(1))));
    if (scatter_.old.empty()) return write(sorted(statement_.value), ends_run);

    // `state` stands for the bin's value so far.
    const bool folds = scatter_.fold && builder_.request.options.regroup && may_reorder(builder_, statement_, scatter_);
    const DType own = builder_.program[scatter_.old[0]].type;
    const DType type = folds ? wide_total(own) : own;
    const ArrayId values = add_array(type, count_);
    const ExprId state = own_.load(values, {exprs_.plus(at_, -1)});
    const ExprId continues =
        exprs_.both(exprs_.apply(Op::less, exprs_.integer(0), at_), exprs_.apply(Op::equal, key(0), key(-1)));
    const ExprId old = exprs_.convert(sorted(scatter_.old[0]), type);
    const ExprId step =
        folds ? exprs_.apply(scatter_.fold->op, state, stored(exprs_.convert(sorted(scatter_.fold->item), type)))
              : gathered_step(state);
    if (!is_scanned(step, state))
      return walk_runs(step, state, old, exprs_.both(real, exprs_.apply(Op::invert, continues)));
    const ExprId before =
        exprs_.select(continues, state, stored(exprs_.select(continues, exprs_.literal(false, type), old)));
    const ExprId value = replacing(builder_.program, {{state, before}})(step);
    plan_own_recurrence(builder_, own_.statement(values, {at_}, value, {loop_.index}), "take each bin's updates");
    write(own_.load(values, {at_}), ends_run);
  }

 private:
  ArrayId add_array(DType type, std::int64_t length) {
    return builder_.add_array(builder_.add_scratch(type, {length}));
  }
  ExprId key(std::int64_t ahead) { return own_.load(keys_, {exprs_.plus(at_, ahead)}); }
  ExprId sorted(ExprId id) {
    return substitute(builder_.program, id, own_.in_iteration(statement_.loops, own_.load(order_.value(), {at_})));
  }

  /// Whether the update is not one that is skipped.
  ExprId is_real() { return exprs_.apply(Op::less, exprs_.convert(key(0), DType::int64), exprs_.given(bins_)); }

  /// Computes it in parallel, for a later loop to read in order.
  ExprId stored(ExprId value) {
    if (exprs_[value].formula) return value;
    const ArrayId array = add_array(exprs_[value].type, count_);
    value = exprs_.select(is_real(), value, exprs_.literal(false, exprs_[value].type));
    plan_own_map(builder_, own_.statement(array, {at_}, value, {loop_.index}), "gather in that order");
    return own_.load(array, {at_});
  }

  /// A bin's position in a dense target. An update that is skipped goes after all of them.
  void write_keys() {
    const std::vector<std::int64_t> shape = builder_.plan.buffers[builder_.buffers[statement_.array]].shape;
    ExprId bin = exprs_.integer(0);
    ExprId inside = builder_.program.always;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const ExprId subscript = statement_.subscripts[axis];
      bin = exprs_.apply(Op::add, exprs_.apply(Op::multiply, bin, exprs_.given(shape[axis])), subscript);
      inside = exprs_.both(inside, exprs_.apply(Op::bit_and, exprs_.apply(Op::less_equal, exprs_.integer(0), subscript),
                                                exprs_.apply(Op::less, subscript, exprs_.given(shape[axis]))));
    }
    if (filters_early_) inside = exprs_.both(statement_.filter, inside);
    keys_ = add_array(type_for(bins_), count_);
    const ExprId value = exprs_.select(inside, bin, exprs_.given(bins_));
    plan_own_map(builder_,
                 own_.statement(keys_, {own_.iteration_number(statement_.loops)}, value, indices_of(statement_.loops)),
                 "find each update's bin");
  }

  void sort_by_digit(int shift) {
    const std::int64_t most_chunks = builder_.request.target.multiprocessors * builder_.tuning.sort_chunks;
    const std::int64_t length =
        std::clamp<std::int64_t>(ceil_div(count_, most_chunks), builder_.tuning.sort_items, 1 << 30);
    const std::int64_t chunks = ceil_div(count_, length);
    const DType position = type_for(count_);
    const ArrayId counts = add_array(position, chunks << digit_bits);
    const ArrayId sums = add_array(position, chunks << digit_bits);
    const ArrayId keys = add_array(type_for(bins_), count_);
    const ArrayId order = add_array(position, count_);
    const auto launch = [&](std::string_view entry, ArrayId totals, std::string_view purpose) {
      const auto address = [&](ArrayId array) { return KernelArgument::address(builder_.buffers[array]); };
      Nest nest(builder_.request, builder_.plan);
      nest.arrange(false);
      nest.routine.traversal.threads = builder_.is_gpu() ? hardware::warp_size : 1;
      const skeletons::Sort sort{.wide_keys = type_for(bins_) == DType::uint64,
                                 .wide_positions = position == DType::uint64};
      const kernel::sort::Schedule schedule{.count = count_,
                                            .chunk_length = length,
                                            .chunks = chunks,
                                            .shift = shift,
                                            .counts = address(totals),
                                            .keys = address(keys_),
                                            .order = order_ ? address(*order_) : KernelArgument{},
                                            .sorted_keys = address(keys),
                                            .sorted_order = address(order)};
      Launch result = nest.launch(sort, schedule, chunks);
      const auto keys_moved = static_cast<double>(count_);
      const int bytes = bytes_of(type_for(bins_));
      result.cost = {.bytes = keys_moved * (entry == "run" ? bytes : 2 * (bytes + bytes_of(position))),
                     .operations = keys_moved,
                     .width = keys_moved};
      result.entry = entry;
      result.shared_bytes = bytes_of(position) << digit_bits;
      builder_.add(std::move(result), purpose);
    };
    launch("run", counts, "count the bins' digits");
    const IndexId digit = own_.add_index(chunks << digit_bits);
    const ExprId k = exprs_.index(digit);
    const ExprId sum = exprs_.apply(Op::add, own_.load(sums, {exprs_.plus(k, -1)}), own_.load(counts, {k}));
    plan_own_recurrence(builder_, own_.statement(sums, {k}, sum, {digit}), "sum up the counts");
    launch("finish", sums, "sort by that digit");
    keys_ = keys;
    order_ = order;
  }

  /// The statement's value and any filter on the bin itself, with what they read gathered.
  ExprId gathered_step(ExprId state) {
    const auto replace = [&](ExprId id) -> std::optional<ExprId> {
      const Expr& expr = exprs_[id];
      if (expr.as<Load>() && expr.as<Load>()->array == statement_.array) return state;
      if (expr.as<Reduce>() || expr.as<Load>()) return stored(id);
      return std::nullopt;
    };
    const ExprId value =
        filters_early_ ? statement_.value : exprs_.select(statement_.filter, statement_.value, scatter_.old[0]);
    return Rewrite(builder_.program, replace)(sorted(value));
  }

  bool is_scanned(ExprId step, ExprId state) {
    const auto found = find_algebra(builder_.program, {state}, {step}, loop_.index);
    int nodes = 0;
    return builder_.is_gpu() && std::holds_alternative<Algebra>(found) &&
           (builder_.request.options.regroup || !is_inexact(exprs_[state].type)) &&
           !exprs_.any_under(step, [&](const Expr& /*expr*/) { return ++nodes > builder_.tuning.scanned_nodes; });
  }

  Statement final_write(ExprId value) {
    std::vector<ExprId> subscripts;
    for (const ExprId subscript : statement_.subscripts) subscripts.push_back(sorted(subscript));
    const DType type = computed(builder_.program.arrays[statement_.array].type);
    return own_.statement(statement_.array, subscripts, exprs_.convert(value, type), {loop_.index});
  }

  void write(ExprId value, ExprId filter) {
    Statement statement = final_write(value);
    statement.filter = filter;
    plan_own_map(builder_, statement, "store each bin");
  }

  /// The first update of each bin takes them all.
  void walk_runs(ExprId step, ExprId state, ExprId old, ExprId starts_run) {
    const DType type = exprs_[state].type;
    const Statement store = final_write(state);
    Nest nest(builder_.request, builder_.plan);
    Lowering lowering(builder_, nest, true);
    lowering.add_axis(loop_, false);
    lowering.begin(Role::run);
    lowering.filtered(starts_run, [&] {
      const Reg first = lowering.index_value(loop_.index);
      const Reg own_key = lowering.lower(key(0));
      const Reg total = nest.emit(Code::variable, type);
      nest.emit(Code::assign, type, {total, lowering.lower(old)});
      lowering.repeat(nest.apply(Op::subtract, lowering.given(count_), first), std::nullopt, [&](Reg taken) {
        nest.note(taken).count = 1;  // on average, since each update is taken once
        lowering.elsewhere(loop_, nest.apply(Op::add, first, taken), [&] {
          lowering.give(state, total);
          lowering.stop_if(nest.apply(Op::not_equal, lowering.lower(key(0)), own_key));
          nest.emit(Code::assign, type, {total, lowering.lower(step)});
        });
      });
      lowering.give(state, total);
      lowering.iterate(store);
    });
    schedule_loop(builder_, nest, "take each bin's updates in order");
    Cost& cost = builder_.last_launch().cost;
    cost.width = static_cast<double>(std::min(bins_, count_));
    cost.loop_depth = static_cast<double>(ceil_div(count_, bins_));
    cost.depth *= cost.loop_depth;
    cost.loop_obstacle.reset();
  }

  PlanBuilder& builder_;
  const Statement& statement_;
  const Scatter& scatter_;
  ProgramBuilder own_;
  Exprs& exprs_ = own_.exprs;
  std::int64_t count_;
  std::int64_t bins_;
  Loop loop_;  ///< over the updates, in their sorted order
  ExprId at_;
  bool filters_early_;
  ArrayId keys_{};
  std::optional<ArrayId> order_;
};

}  // namespace

bool scatter_by_sorting(PlanBuilder& builder, const Statement& statement, const Scatter& scatter) {
  // What is gathered is evaluated whatever guards it, and without the bin's value.
  const Program& program = builder.program;
  const auto resists = [&](const Use& use) {
    const Expr& expr = program[use.expr];
    const auto reads_bin = [&](ExprId id) { return program.exprs.reads(id, statement.array); };
    const auto* const reduce = expr.as<Reduce>();
    return !expr.as<Require>() &&
           (any_of(expr.operands, reads_bin) ||
            (reduce && !all_of(reduce->indices, [&](IndexId index) { return program.is_fixed(index); })));
  };
  if (!has_early_faults(builder, {&statement}) || any_of(uses_in(program, statement), resists)) return false;
  check_first(builder, statement);
  Sorting(builder, statement, scatter).run();
  return true;
}

}  // namespace ricci
