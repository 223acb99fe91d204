#include "graph/lanes.hpp"

#include "graph/cost.hpp"
#include "graph/extents.hpp"
#include "graph/reductions.hpp"
#include "ir/uses.hpp"

namespace ricci {
namespace {

class LaneSplitter {
 public:
  LaneSplitter(PlanBuilder& builder, const Region& region, IndexId time, const std::vector<Row>& rows)
      : builder_(builder), program_(builder.program), region_(region), time_(time), rows_(rows) {}

  std::optional<Laned> run(bool wants_most) {
    for (const Statement* statement : region_) {
      for (const IndexId index : own_loops(*statement)) length_ = std::max(length_, builder_.count(index));
    }
    const std::int64_t lanes = lane_count(wants_most);
    if (lanes == 1) return std::nullopt;
    for (const Statement* statement : region_) {
      for (std::size_t axis = 0; axis < statement->subscripts.size(); ++axis) {
        const auto index = whole_index(statement->subscripts[axis]);
        if (index && contains(own_loops(*statement), *index)) axes_.emplace(statement->array, axis);
      }
    }
    if (axes_.empty() || !all_of(region_, [&](const Statement* statement) { return find_indices(*statement); }))
      return std::nullopt;

    const IndexId lane = add_index("lane", lanes);
    Laned laned{{}, rows_};
    laned.rows.emplace_back(region_.size(), lane);
    for (const Statement* statement : region_) laned.statements.push_back(split(*statement, lane));
    return laned;
  }

 private:
  [[nodiscard]] std::vector<IndexId> own_loops(const Statement& statement) const {
    std::vector<IndexId> loops = indices_of(statement.loops);
    std::erase_if(loops, [&](IndexId index) { return index == time_ || is_row(rows_, index); });
    return loops;
  }

  [[nodiscard]] std::int64_t lane_count(bool wants_most) const {
    const Tuning& tuning = builder_.tuning;
    const std::int64_t rows = iterations(builder_, rows_);
    std::int64_t lanes = 1;
    while ((wants_most || length_ >= tuning.laned_state) && lanes < hardware::warp_size && length_ % (2 * lanes) == 0 &&
           length_ / (2 * lanes) >= tuning.lane_items &&
           (wants_most || rows < tuning.lane_threads / lanes || length_ / lanes > 2 * budget::step_items))
      lanes *= 2;
    return lanes;
  }

  /// The subscript's index, if it is one that runs along the whole length.
  [[nodiscard]] std::optional<IndexId> whole_index(ExprId subscript) const {
    const auto* const value = program_[subscript].as<IndexValue>();
    const bool is_whole =
        value && program_.is_fixed(value->index) && builder_.request.sizes.steps(value->index) == Steps{0, 1, length_};
    return is_whole ? std::optional(value->index) : std::nullopt;
  }

  /// Finds the loop and the reductions that run along the split axes. Fails if a lane needs another's part otherwise.
  bool find_indices(const Statement& statement) {
    std::set<IndexId> along;
    const auto add = [&](ArrayId array, const std::vector<ExprId>& subscripts) {
      const auto index = axes_.contains(array) ? whole_index(subscripts[axes_.at(array)]) : std::nullopt;
      if (index) along.insert(*index);
      return index || !axes_.contains(array);
    };
    if (!add(statement.array, statement.subscripts)) return false;
    const std::vector<IndexId> loop(along.begin(), along.end());
    const std::vector<Use> uses = uses_in(program_, statement);
    for (const Use& use : uses) {
      const Expr& expr = program_[use.expr];
      if (expr.as<Load>() && !add(expr.as<Load>()->array, expr.operands)) return false;
    }
    std::set<IndexId> bound(loop.begin(), loop.end());
    for (const Use& use : uses) {
      const Expr& expr = program_[use.expr];
      const auto* const reduce = expr.as<Reduce>();
      if (!reduce || !any_of(reduce->indices, [&](IndexId index) { return along.contains(index); })) continue;
      // Every lane must reach it.
      if (reduce->indices.size() > 1 || !use.guards.empty() || !use.within.empty() || depends_on(expr, loop) ||
          !contains(std::array{Reducer::sum, Reducer::min, Reducer::max}, reduce->reducer) ||
          !suits_skeleton(builder_, expr, 1) || program_.exprs.reads(use.expr, statement.array))
        return false;
      bound.insert(reduce->indices[0]);
    }
    indices_.insert(along.begin(), along.end());
    return bound == along && (loop.empty() || contains(own_loops(statement), loop[0]));
  }

  IndexId add_index(const std::string& name, std::int64_t count) {
    Exprs& exprs = program_.exprs;
    return builder_.terms.add_index(name, exprs.range_to(exprs.integer(count)));
  }

  /// An index for a lane's part, and the value of `whole` in terms of it.
  std::pair<IndexId, Values> part_of(IndexId whole, IndexId lane) {
    Exprs& exprs = program_.exprs;
    const std::int64_t each = length_ / builder_.count(lane);
    const IndexId part = add_index(program_.indices[whole].name, each);
    const ExprId first = exprs.apply(Op::multiply, exprs.index(lane), exprs.integer(each));
    return {part, {{whole, exprs.apply(Op::add, first, exprs.index(part))}}};
  }

  Statement split(Statement statement, IndexId lane) {
    Rewrite(program_, [&](ExprId id) -> std::optional<ExprId> {
      const Expr& expr = program_[id];
      if (!expr.as<Reduce>() || !indices_.contains(expr.as<Reduce>()->indices[0])) return std::nullopt;
      Reduce reduce = *expr.as<Reduce>();
      const auto [part, values] = part_of(reduce.indices[0], lane);
      reduce.indices = {part};
      Substitution at(program_, values);
      const ExprId own = make_reduce(program_, reduce, at(expr.operands[0]), at(expr.operands[1]));
      return program_.exprs.make(Across{reduce.reducer}, expr.type, {own, program_.exprs.index(lane)});
    })(statement);
    for (Loop& loop : statement.loops) {
      if (!indices_.contains(loop.index)) continue;
      const auto [part, values] = part_of(loop.index, lane);
      loop.index = part;
      Substitution(program_, values).change_parts(statement);
    }
    statement.loops.push_back({lane});
    return statement;
  }

  PlanBuilder& builder_;
  Program& program_;
  const Region& region_;
  IndexId time_;
  const std::vector<Row>& rows_;
  std::int64_t length_ = 1;
  std::map<ArrayId, std::size_t> axes_;  ///< that are split
  std::set<IndexId> indices_;            ///< that run along those
};

}  // namespace

std::vector<ExprId> common_to_lanes(const PlanBuilder& builder, const Recurrence& recurrence) {
  const Program& program = builder.program;
  std::map<ExprId, bool> is_common;
  for (const Recurrence::Held& held : recurrence.held) is_common[held.load] = false;
  for (const Recurrence::Recent& recent : recurrence.recent) {
    if (recent.next != recent.load) is_common[recent.load] = false;
  }
  std::set<ExprId> found;
  const std::function<void(ExprId)> keep = [&](ExprId id) {
    const Expr& expr = program[id];
    if (expr.is_fused()) return std::ranges::for_each(expr.operands, keep), void();
    if (!expr.formula && !expr.as<Load>() && contains(expr.free, recurrence.time.index)) found.insert(id);
  };
  double weight = 0;
  const std::function<bool(ExprId)> visit = [&](ExprId id) {
    if (is_common.contains(id)) return is_common[id];
    const Expr& expr = program[id];
    if (expr.as<Reduce>()) return is_common[id] = false;
    std::vector<ExprId> parts = expr.operands;
    std::erase_if(parts, std::not_fn(std::cref(visit)));
    const bool whole = parts == expr.operands && !expr.as<Foreign>() && !contains(expr.free, recurrence.rows.back());
    whole ? void(weight += expr.formula || expr.as<Load>() ? 0 : weight_of(builder, id))
          : void(std::ranges::for_each(parts, keep));
    return is_common[id] = whole;
  };
  for (const ExprId value : recurrence.steady.values) {
    if (visit(value)) keep(value);
  }
  // Each costs a shuffle.
  return weight > 4 * static_cast<double>(found.size()) ? std::vector(found.begin(), found.end())
                                                        : std::vector<ExprId>{};
}

std::optional<Laned> with_lanes(PlanBuilder& builder, const Region& region, IndexId time, const std::vector<Row>& rows,
                                bool wants_most) {
  return builder.is_gpu() ? LaneSplitter(builder, region, time, rows).run(wants_most) : std::nullopt;
}

}  // namespace ricci
