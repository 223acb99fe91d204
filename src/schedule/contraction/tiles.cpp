// Contractions with any body: what to stage for a tile's rows and columns, and what is left to do for each pair.

#include "schedule/contraction/tiles.hpp"

#include "graph/contraction_axes.hpp"
#include "graph/reductions.hpp"
#include "schedule/contraction/tile_factors.hpp"

namespace ricci {
namespace {

class Tiles {
 public:
  Tiles(PlanBuilder& builder, const Assignment& assignment, const PlanPart& plan_part)
      : builder_(builder),
        program_(builder.program),
        assignment_(assignment),
        sides_(assignment.shape.tile.value()),
        axes_(sides_.axes),
        leaves_(sides_.leaves),
        factors_(TileFactors::of(builder, assignment, plan_part)) {}

  void run() {
    Nest nest(builder_.request, builder_.plan);
    // A side is staged whatever the branches of a pair will want of it.
    Lowering lowering(builder_, nest, true);
    int group = 0;
    for (const auto* indices : {&axes_.batch, &axes_.rows, &axes_.columns, &axes_.depth}) {
      for (const IndexId index : *indices) {
        const bool is_last = factors_ && factors_->is_last(index);
        lowering.add_axis({index}, group >= (is_nested() ? 2 : 3), 2 * group + (is_last ? 1 : 0));
      }
      ++group;
    }
    add_stores(nest, lowering, assignment_.targets);
    Routine& routine = nest.routine;
    for (const ExprId total : assignment_.totals()) routine.sinks.folds.push_back(fold_of(program_, total, false));
    for (std::size_t side = 0; side < leaves_.size(); ++side) {
      lowering.begin_phase(Role::stage, side);
      routine.sides.emplace_back();
      lowering.output_side(leaves_[side]);
    }
    Pairing pairing = lower_pair(nest, lowering);
    const auto points = [&](std::int64_t a, std::int64_t b) {
      return static_cast<double>(saturating_product(std::array{pairing.batches, a, b}));
    };
    nest.note_calls(0, points(pairing.rows, pairing.depth));
    nest.note_calls(1, points(pairing.columns, pairing.depth));
    if (is_nested()) {
      nest.note_calls(routine.functions.size(), points(pairing.rows, pairing.columns));
      lowering.begin(Role::fold, routine.sinks.folds[0].item, {sides_.pairs[0].reduction});
      lowering.deliver(assignment_.shape.passes);
    }
    lowering.add_function(Role::finish, assignment_.values(false), assignment_.totals());

    skeletons::Tile tile{.rows_along_depth = lies_along_depth(0), .nested = is_nested()};
    tile.fixed_columns = !any_of(leaves_[1], [&](ExprId id) { return depends_on(program_[id], axes_.depth); });
    tile.columns_along_depth = !tile.fixed_columns && lies_along_depth(1);
    if (factors_) {
      factors_->lower(nest, lowering, tile);
      pairing.most_depth = factors_->most_depth();
      pairing.is_copied = factors_->are_copied();
    }

    nest.arrange(pairing.is_in_order);
    tile.row_dim = nest.first_dim(2);
    tile.column_dim = nest.first_dim(4);
    tile.depth_dim = nest.first_dim(6);
    routine.traversal.lane_dim = routine.traversal.outer_rank - 1;
    schedule_tiles(builder_, nest, tile, pairing, assignment_.purpose);
  }

 private:
  [[nodiscard]] bool is_nested() const { return sides_.is_nested; }
  [[nodiscard]] std::int64_t count(const std::vector<IndexId>& indices) const { return points_of(builder_, indices); }

  /// Whether a side's loads find their neighbours in memory at the next depth.
  [[nodiscard]] bool lies_along_depth(std::size_t side) const {
    const std::vector<IndexId>& own = side == 0 ? axes_.rows : axes_.columns;
    int votes = 0;
    for (const ExprId leaf : leaves_[side]) {
      program_.exprs.for_each_under(leaf, [&](const Expr& expr) {
        for (std::size_t axis = 0; expr.as<Load>() && axis < expr.operands.size(); ++axis) {
          const Buffer& buffer = builder_.buffer_of(expr.as<Load>()->array);
          const Expr& subscript = program_[expr.operands[axis]];
          if (std::abs(buffer.strides[axis]) == 1)
            votes += depends_on(subscript, own) ? -1 : depends_on(subscript, axes_.depth) ? 1 : 0;
        }
      });
    }
    return own.empty() || votes > 0;
  }

  Pairing lower_pair(Nest& nest, Lowering& lowering) const {
    const Pass& first = sides_.pairs[0];
    lowering.begin(Role::pair, program_[first.item].type);
    if (is_nested()) nest.routine.functions.back().reducer = reducer_for(program_[first.reduction], false);
    for (std::size_t side = 0; side < leaves_.size(); ++side) {
      for (std::size_t k = 0; k < leaves_[side].size(); ++k) lowering.take_staged(leaves_[side][k], side, k);
    }
    lowering.deliver(sides_.pairs);

    Pairing pairing{count(axes_.batch),
                    count(axes_.rows),
                    count(axes_.columns),
                    count(axes_.depth),
                    0,
                    cost_of(nest.routine.functions.back()),
                    needs_order(program_, program_[first.reduction])};
    for (const Pass& pair : sides_.pairs) {
      const Reducer reducer = program_[pair.reduction].as<Reduce>()->reducer;
      const bool scales = reducer == Reducer::logsumexp;
      pairing.total_bytes += bytes_of(program_[pair.item].type) * (scales ? 2 : 1) + (gives_index(reducer) ? 8 : 0);
      pairing.cost += scales ? budget::call_cost : 0;
    }
    return pairing;
  }

  PlanBuilder& builder_;
  const Program& program_;
  const Assignment& assignment_;
  const TileSides& sides_;
  const ContractionAxes& axes_;
  const std::array<std::vector<ExprId>, 2>& leaves_;
  std::optional<TileFactors> factors_;
};

}  // namespace

void plan_tiles(PlanBuilder& builder, const Assignment& assignment, const PlanPart& plan_part) {
  Tiles(builder, assignment, plan_part).run();
}

}  // namespace ricci
