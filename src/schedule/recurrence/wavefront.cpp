// Two serial loops, cut into tiles. Tiles on one diagonal are independent, and so are a tile's own cells on one.
// A column is `inner + skew * outer`, counted in steps, so that no cell depends on one to its right.

#include "graph/extents.hpp"
#include "ir/dependence.hpp"
#include "schedule/recurrence/cooperative_loop.hpp"
#include "schedule/recurrence/recurrence.hpp"

namespace ricci {
namespace {

using kernel::cooperative_loop::remembered_rounds;

/// The least skew for which no iteration depends on one with a greater `inner + skew * outer`, counting in steps.
std::optional<std::int64_t> find_skew(PlanBuilder& builder, const Statement& statement, const Loop& outer,
                                      const Loop& inner) {
  const Program& program = builder.program;
  Sizes& sizes = builder.request.sizes;
  if (std::abs(sizes.steps(outer).step) != 1 || std::abs(sizes.steps(inner).step) != 1) return std::nullopt;
  const std::vector<Use> reads = reads_elsewhere(program, statement);
  for (std::int64_t skew = 0; skew <= 2; ++skew) {
    const auto crosses = [&](const auto& touch) {
      Prover prover(program, &sizes);
      const auto later = [&](const Loop& loop) {
        return sizes.steps(loop).step * (prover.value(loop.index, Iteration::other) - prover.value(loop.index));
      };
      const Linear ahead = later(inner) + skew * later(outer);
      const Claim crossed =
          (below(later(outer), {}) && below({}, ahead)) || (below({}, later(outer)) && below(ahead, {}));
      return prover.possible(crossed && touch(prover));
    };
    const auto is_fed = [&](const Use& read) {
      return crosses([&](Prover& prover) { return feeds(prover, program, statement, read); });
    };
    if (!any_of(reads, is_fed) &&
        !crosses([&](Prover& prover) { return writes(prover, statement, statement.subscripts); }))
      return skew;
  }
  return std::nullopt;
}

class Wavefront {
 public:
  Wavefront(PlanBuilder& builder, const Statement& statement, const std::array<Loop, 2>& loops,
            const std::vector<Row>& rows, std::int64_t skew, bool tiled)
      : builder_(builder),
        statement_(statement),
        loops_(loops),
        loop_(builder, rows),
        skew_(skew),
        tiled_(tiled),
        height_(builder.count(loops[0].index)),
        length_(builder.count(loops[1].index)),
        // Low bands leave fewer members idle, where there are teams enough without them.
        band_(std::min(height_, builder.tuning.wave_height /
                                    (iterations(builder, rows) > 4 * builder.request.target.multiprocessors ? 4 : 1))),
        columns_(length_ + skew * (height_ - 1)),
        width_(tiled ? builder.tuning.wave_width : columns_) {}

  void plan() {
    const std::int64_t bands = ceil_div(height_, band_);
    const std::int64_t across = ceil_div(columns_, width_);
    const std::size_t tile_axis = nest_.add_axis(tiled_ ? std::min(bands, across) : 1, false);
    loop_.begin(Role::act, 0);
    // A GPU's members take a row of the tile each, and a round is a diagonal. A CPU takes the tile row by row.
    const bool gpu = builder_.is_gpu();
    down_ = loop_.turn(gpu ? Turn::member : Turn::step);
    right_ = gpu ? nest_.apply(Op::subtract, loop_.turn(Turn::round), down_) : loop_.turn(Turn::round);
    Reg band = loop_.turn(Turn::step);
    Reg column = right_;
    if (tiled_) {
      const Reg diagonal = nest_.parameter(nest_.add_parameter({}, builder_.step_of_next_repeat()));
      const Reg first =
          nest_.apply(Op::max, nest_.size(0), nest_.apply(Op::subtract, diagonal, lowering_.given(across - 1)));
      band = nest_.apply(Op::add, first, nest_.coordinate(tile_axis));
      column = lowering_.linear(right_, nest_.apply(Op::subtract, diagonal, band), width_);
    }
    const Reg i = lowering_.linear(down_, band, band_);
    const Reg j = lowering_.linear(column, i, -skew_);
    lowering_.branch(both(both(within(right_, width_), within(i, height_)), within(j, length_)), [&] { cell(i, j); });

    if (tiled_) builder_.plan.commands.emplace_back(Repeat{bands + across - 1, 1, builder_.loops_around()});
    const std::int64_t ring_bytes = remembered_rounds * bytes_of(builder_.program[statement_.value].type);
    gpu ? loop_.launch(tiled_ ? 1 : bands, width_ + band_ - 1, {{band_, 0}}, "by wavefronts", ring_bytes)
        : loop_.launch(band_, width_, {{1, 0}}, "by wavefronts of tiles");
  }

 private:
  Reg both(Reg a, Reg b) { return nest_.apply(Op::bit_and, a, b); }
  Reg within(Reg value, std::int64_t limit) {
    return nest_.emit(Code::within, DType::boolean, {value, lowering_.given(limit)});
  }
  Reg less(Reg value, std::int64_t by) { return nest_.apply(Op::subtract, value, nest_.literal(by, DType::int64)); }

  /// How many steps of each loop ago the element that `load` reads was written, if that is always the same.
  std::optional<std::array<std::int64_t, 2>> distance_of(const Expr& load) {
    Sizes& sizes = builder_.request.sizes;
    std::array<std::optional<std::int64_t>, 2> steps;
    for (std::size_t axis = 0; axis < load.operands.size(); ++axis) {
      const auto read = sizes.affine(load.operands[axis]);
      const auto written = sizes.affine(statement_.subscripts[axis]);
      std::int64_t gap = 0;
      if (!read || !written || read->coefficients != written->coefficients || written->coefficients.size() > 1 ||
          __builtin_sub_overflow(written->constant, read->constant, &gap) || gap < -8 || gap > 8)
        return std::nullopt;
      for (std::size_t k = 0; k < 2; ++k) {
        const auto term = written->coefficients.find(loops_[k].index);
        if (term == written->coefficients.end() || steps[k] || (term->second != 1 && term->second != -1)) continue;
        steps[k] = std::exchange(gap, 0) * term->second * sizes.steps(loops_[k]).step;
      }
      if (gap != 0) return std::nullopt;
    }
    return steps[0] && steps[1] ? std::optional(std::array{*steps[0], *steps[1]}) : std::nullopt;
  }

  /// A GPU's members pass their latest cells on through shared memory, as reading them back would not coalesce.
  void cell(Reg i, Reg j) {
    lowering_.bind(loops_[0], i);
    lowering_.bind(loops_[1], j);
    const Program& program = builder_.program;
    if (!builder_.is_gpu() || !program.exprs.is_true(statement_.filter) || !has_plain_target(builder_, statement_))
      return lowering_.iterate(statement_);
    for (const Use& use : reads_elsewhere(program, statement_)) {
      const auto distance = distance_of(program[use.expr]);
      if (!distance) continue;
      const auto [up, back] = *distance;
      const std::int64_t left = back + skew_ * up;
      if (up < 0 || left < 0 || up + left == 0 || up + left >= remembered_rounds) continue;
      const Reg near = both(both(within(less(down_, up), band_), within(less(right_, left), width_)),
                            within(less(j, back), length_));
      lowering_.intercept(use.expr, near, [this, type = program[use.expr].type, up = up, left] {
        return nest_.emit(Code::recall, type,
                          {nest_.literal(up + left, DType::int64), nest_.literal(up, DType::int64)});
      });
    }
    nest_.emit(Code::remember, DType::boolean, {lowering_.lower(statement_.value)});
    lowering_.iterate(statement_);
  }

  PlanBuilder& builder_;
  const Statement& statement_;
  std::array<Loop, 2> loops_;
  CooperativeLoop loop_;
  Nest& nest_ = loop_.nest;
  Lowering& lowering_ = loop_.lowering;
  std::int64_t skew_;
  bool tiled_;
  std::int64_t height_;
  std::int64_t length_;
  std::int64_t band_;  ///< a tile's height
  std::int64_t columns_;
  std::int64_t width_;  ///< a tile's
  Reg down_{};          ///< within the tile
  Reg right_{};
};

}  // namespace

bool plan_wavefront(PlanBuilder& builder, const Statement& statement, const Loop& outer, const Loop& inner,
                    const std::vector<Row>& rows) {
  if (builder.stepping || !builder.program.is_fixed(outer.index) || !builder.program.is_fixed(inner.index))
    return false;
  const Tuning& tuning = builder.tuning;
  // With few rows, each diagonal of tiles is a launch. Otherwise a team takes its bands in order.
  const bool tiled = iterations(builder, rows) < builder.request.target.multiprocessors &&
                     builder.count(outer.index) > 2 * tuning.wave_height &&
                     builder.count(inner.index) > 2 * tuning.wave_width;
  const auto skew = tiled || builder.is_gpu() ? find_skew(builder, statement, outer, inner) : std::nullopt;
  if (skew) Wavefront(builder, statement, {outer, inner}, rows, *skew, tiled).plan();
  return skew.has_value();
}

}  // namespace ricci
