// Contractions with any body: what to stage for a tile's rows and columns, and what is left to do for each pair.

#include "schedule/contraction/tiles.hpp"

#include "graph/contraction_axes.hpp"
#include "graph/reductions.hpp"
#include "schedule/contraction/contraction.hpp"

namespace ricci {
namespace {

class Tiles {
 public:
  /// `paired` is the main reduction, or one inside it.
  Tiles(PlanBuilder& builder, const Assignment& assignment, ExprId main, ExprId paired)
      : builder_(builder), program_(builder.program), assignment_(assignment), main_(main), paired_(paired) {}

  bool run(const Ahead& ahead) {
    if ((is_nested() && needs_order(program_, program_[main_])) || !choose_sides()) return false;
    std::vector<ExprId> kept = {main_, paired_};
    ahead.hoist(kept);
    if (!split(program_[paired_].operands[1]) || !split(program_[paired_].operands[0])) return false;
    for (const std::vector<ExprId>& side : leaves_) {
      std::int64_t bytes = 0;
      for (const ExprId id : side) bytes += bytes_of(program_[id].type);
      if (bytes > builder_.tuning.tile_side_bytes) return false;
    }
    lower();
    return true;
  }

 private:
  [[nodiscard]] bool is_nested() const { return main_ != paired_; }
  [[nodiscard]] std::int64_t count(const std::vector<IndexId>& indices) const {
    return fixed_count(builder_, indices).value();
  }
  [[nodiscard]] const Reduce& reduce_of(ExprId id) const { return *program_[id].as<Reduce>(); }

  bool choose_sides() {
    const std::vector<IndexId> outputs = outputs_by_stride(assignment_);
    const std::vector<ExprId> reads = reads_of(program_, program_[paired_]);
    const std::vector<IndexId>& depth = reduce_of(paired_).indices;
    const auto found = is_nested() ? axes_with(builder_, reads, outputs, reduce_of(main_).indices, depth)
                                   : find_contraction_axes(builder_, reads, outputs, depth);
    if (!found) return false;
    axes_ = *found;
    const Tuning& tuning = builder_.tuning;
    const std::int64_t pairs = saturating_product(std::array{count(axes_.rows), count(axes_.columns)});
    // With one row, only columns whose values stay in registers gain anything.
    const bool streams = any_of(
        reads, [&](ExprId id) { return depends_on(program_[id], axes_.columns) && depends_on(program_[id], depth); });
    return count(axes_.columns) >= tuning.tile_columns && pairs >= 4 * tuning.tile_columns &&
           !(axes_.rows.empty() && (streams || is_nested())) &&
           saturating_product(std::array{count(axes_.batch), pairs, count(depth)}) >= tuning.special_work;
  }

  /// Finds the largest parts that belong to one side.
  bool split(ExprId id) {
    const Expr& expr = program_[id];
    if (expr.uniform() || !seen_.insert(id).second) return true;
    if (expr.is_fused()) return split(expr.operands[0]) && split(expr.operands[1]);
    const bool of_row = !depends_on(expr, axes_.columns);
    if (of_row || !depends_on(expr, axes_.rows.empty() ? axes_.depth : axes_.rows)) {
      leaves_[of_row ? 0 : 1].push_back(id);
      return true;
    }
    return !expr.as<Load>() && !expr.as<Reduce>() && all_of(expr.operands, [&](ExprId part) { return split(part); });
  }

  /// Whether a side's loads find their neighbours in memory at the next depth.
  [[nodiscard]] bool lies_along_depth(std::size_t side) const {
    const std::vector<IndexId>& own = side == 0 ? axes_.rows : axes_.columns;
    int votes = 0;
    for (const ExprId leaf : leaves_[side]) {
      program_.exprs.for_each_under(leaf, [&](const Expr& expr) {
        for (std::size_t axis = 0; expr.as<Load>() && axis < expr.operands.size(); ++axis) {
          const Buffer& buffer = builder_.plan.buffers[builder_.buffers[expr.as<Load>()->array]];
          const Expr& subscript = program_[expr.operands[axis]];
          if (std::abs(buffer.strides[axis]) == 1)
            votes += depends_on(subscript, own) ? -1 : depends_on(subscript, axes_.depth) ? 1 : 0;
        }
      });
    }
    return own.empty() || votes > 0;
  }

  void lower() {
    Nest nest(builder_.request, builder_.plan);
    // A side is staged whatever the branches of a pair will want of it.
    Lowering lowering(builder_, nest, true);
    int group = 0;
    for (const auto* indices : {&axes_.batch, &axes_.rows, &axes_.columns, &axes_.depth}) {
      for (const IndexId index : *indices) lowering.add_axis({index}, group >= (is_nested() ? 2 : 3), group);
      ++group;
    }
    add_store(nest, lowering, assignment_);
    Routine& routine = nest.routine;
    routine.sinks.folds = {fold_of(program_, main_, false)};
    for (std::size_t side = 0; side < leaves_.size(); ++side) {
      lowering.begin(Role::stage);
      routine.functions.back().phase = static_cast<int>(side);
      std::vector<DType>& types = routine.sides.emplace_back();
      for (const ExprId id : leaves_[side]) {
        nest.emit(Code::output, DType::boolean, {lowering.lower(id)}, static_cast<std::int64_t>(types.size()));
        types.push_back(program_[id].type);
      }
    }
    const Pairing pairing = lower_pair(nest, lowering);
    const auto points = [&](std::int64_t a, std::int64_t b) {
      return static_cast<double>(saturating_product(std::array{pairing.batches, a, b}));
    };
    nest.note_calls(0, points(pairing.rows, pairing.depth));
    nest.note_calls(1, points(pairing.columns, pairing.depth));
    if (is_nested()) {
      nest.note_calls(routine.functions.size(), points(pairing.rows, pairing.columns));
      lowering.begin(Role::fold, routine.sinks.folds[0].item, {paired_});
      lowering.deliver(main_);
    }
    lowering.add_function(Role::finish, assignment_.statement.value, {main_});

    nest.arrange(pairing.is_in_order);
    const bool fixed_columns = !any_of(leaves_[1], [&](ExprId id) { return depends_on(program_[id], axes_.depth); });
    const skeletons::Tile tile{.row_dim = nest.first_dim(1),
                               .column_dim = nest.first_dim(2),
                               .depth_dim = nest.first_dim(3),
                               .rows_along_depth = lies_along_depth(0),
                               .columns_along_depth = !fixed_columns && lies_along_depth(1),
                               .fixed_columns = fixed_columns,
                               .nested = is_nested()};
    routine.traversal.lane_dim = routine.traversal.outer_rank - 1;
    schedule_tiles(builder_, nest, tile, pairing, assignment_.purpose);
  }

  Pairing lower_pair(Nest& nest, Lowering& lowering) const {
    const Expr& expr = program_[paired_];
    const Reducer reducer = reduce_of(paired_).reducer;
    const DType item = program_[expr.operands[0]].type;
    lowering.begin(Role::pair, item);
    nest.routine.functions.back().reducer = reducer_for(expr, false);
    for (std::size_t side = 0; side < leaves_.size(); ++side) {
      for (std::size_t k = 0; k < leaves_[side].size(); ++k) lowering.take_staged(leaves_[side][k], side, k);
    }
    lowering.deliver(expr.operands[0], expr.operands[1]);
    const bool scales = reducer == Reducer::logsumexp;
    return {count(axes_.batch),
            count(axes_.rows),
            count(axes_.columns),
            count(axes_.depth),
            bytes_of(item) * (scales ? 2 : 1) + (gives_index(reducer) ? 8 : 0),
            cost_of(nest.routine.functions.back()) + (scales ? budget::call_cost : 0),
            needs_order(program_, expr)};
  }

  PlanBuilder& builder_;
  const Program& program_;
  const Assignment& assignment_;
  ExprId main_;
  ExprId paired_;
  ContractionAxes axes_;
  std::array<std::vector<ExprId>, 2> leaves_;
  std::set<ExprId> seen_;
};

}  // namespace

bool plan_tiles(PlanBuilder& builder, const Assignment& assignment, ExprId reduction, const Ahead& ahead) {
  const Program& program = builder.program;
  const Expr& main = program[reduction];
  const auto holds = [&](auto kind) {
    return program.exprs.any_under(reduction, [](const Expr& expr) { return expr.as<decltype(kind)>() != nullptr; });
  };
  // The user's C++ must not see what a branch would have kept from it.
  const bool branches = holds(Select{}) || !program.exprs.is_true(main.operands[1]);
  const auto is_plain = [&](const Expr& expr) {
    return !expr.as<Reduce>() || (fixed_count(builder, expr.as<Reduce>()->indices) &&
                                  (!holds(Foreign{}) || program.exprs.is_true(expr.operands[1])));
  };
  if (builder.can_fail() || (branches && holds(Foreign{})) ||
      program.exprs.any_under(reduction, [&](const Expr& expr) { return !is_plain(expr); }))
    return false;
  for (const ExprId id : reads_of(program, main)) {
    const Expr& inner = program[id];
    if (inner.as<Reduce>() && !builder.hoisted.contains(id) && suits_tiles(builder, inner, 2) &&
        inner.free.size() == main.free.size() + main.as<Reduce>()->indices.size())
      return Tiles(builder, assignment, reduction, id).run(ahead);
  }
  return Tiles(builder, assignment, reduction, reduction).run(ahead);
}

}  // namespace ricci
