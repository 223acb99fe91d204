#include "graph/cost.hpp"

#include "graph/extents.hpp"
#include "graph/interior.hpp"
#include "graph/reading.hpp"
#include "graph/shape.hpp"
#include "graph/steps.hpp"
#include "ir/uses.hpp"

namespace ricci {
namespace {

/// Adds up the operations and the traffic of one kernel.
class Tally {
 public:
  /// The kernel evaluates everything once for each value of `outer`, and of any other indices that it depends on.
  Tally(PlanBuilder& builder, std::vector<IndexId> outer)
      : builder_(builder), program_(builder.program), outer_(std::move(outer)), points_(points(outer_)) {}

  /// As a function of its own would.
  void evaluate(const std::vector<ExprId>& roots) {
    seen_.leave(0);
    for (const ExprId root : roots) visit(root);
  }

  /// The load stands for a register.
  void hold(ExprId load) { held_.insert(load); }
  void store(ArrayId array, double elements) { written_[array] += elements; }

  [[nodiscard]] double points(const std::vector<IndexId>& indices) const {
    double count = 1;
    for (const IndexId index : indices) {
      const Index& info = program_.indices[index];
      if (info.steps_block && !contains(outer_, index)) continue;
      count *= info.is_searched ? budget::search_steps
               : program_.is_ragged(index)
                   ? mean_count(builder_, info.range).value_or(static_cast<double>(builder_.tuning.ragged_guess))
                   : static_cast<double>(builder_.count(index));
    }
    return count;
  }

  /// `slowdown` is for operations that cannot use the whole device.
  [[nodiscard]] double cost(double slowdown = 1) const {
    double bytes = 0;
    for (const auto* const accesses : {&read_, &written_}) {
      for (const auto& [array, elements] : *accesses) {
        const BufferId buffer = builder_.buffers[array];
        bytes += std::min(elements, static_cast<double>(builder_.size(buffer))) *
                 bytes_of(builder_.plan.buffers[buffer].type);
      }
    }
    return budget::least_cost + bytes +
           slowdown * operations_ / static_cast<double>(builder_.tuning.operations_per_byte);
  }

  [[nodiscard]] bool is_too_large() const { return nodes_ > budget::kernel_nodes; }

  const Shape* shape = nullptr;
  std::optional<IndexId> time;  ///< of a recurrence, which stages its inputs unless they may be out of bounds

 private:
  /// A GPU's threads then each walk along a cache line of their own.
  double unstaged_weight(const Expr& load) {
    const bool walks = builder_.is_gpu() && !load.operands.empty() && program_[load.operands.back()].formula &&
                       contains(program_[load.operands.back()].free, time.value());
    return (walks ? 8 : 1) * budget::gather_weight;
  }

  void visit(ExprId id) {
    const Expr& expr = program_[id];
    if ((expr.operands.empty() && expr.formula) || held_.contains(id)) return;
    if (seen_.find(id) || nodes_ > 100 * budget::kernel_nodes || (shape && shape->runs(id))) return;
    const bool is_unstaged = time && expr.as<Load>() && !builder_.offset_of(expr.as<Load>()->array, expr.operands);
    const double weight = is_unstaged ? unstaged_weight(expr) : weight_of(builder_, id);
    nodes_ += weight > 0 || expr.uniform() ? 1 : 0;
    if (expr.as<Load>() && loads_.insert(id).second) read_[expr.as<Load>()->array] += points(expr.free);
    // A thread's own long loop reads memory in a poor order.
    operations_ += times(expr) * weight * (expr.as<Load>() && depends_on(expr, looped_) ? 4 : 1);
    if (const auto* const reduce = expr.as<Reduce>()) {
      operations_ += times(expr) * points(reduce->indices);
      if (shape && points(reduce->indices) >= static_cast<double>(builder_.tuning.reduce_items))
        looped_.insert(looped_.end(), reduce->indices.begin(), reduce->indices.end());
    }
    for (std::size_t k = 0; k < expr.operands.size(); ++k) {
      const std::size_t mark = seen_.mark();
      const bool is_branch = expr.as<Select>() && k > 0;
      branches_ += is_branch ? 1 : 0;
      visit(expr.operands[k]);
      branches_ -= is_branch ? 1 : 0;
      if (expr.as<Reduce>() || is_branch) seen_.leave(mark);
    }
    seen_.remember(id, true);
  }

  [[nodiscard]] double times(const Expr& expr) const {
    std::vector<IndexId> others = expr.free;
    std::erase_if(others, [&](IndexId index) { return contains(outer_, index); });
    // No compiler moves what a branch holds out of a row's loop.
    const bool stays = branches_ > 0 && others.empty() && shape && shape->kind == Shape::Kind::rows;
    const double all = points_ * points(stays ? shape->inner : others);
    if (shape && shape->product) return points(expr.free);
    return shape && shape->tile ? std::max(points(expr.free), all / budget::tile_sharing) : all;
  }

  PlanBuilder& builder_;
  const Program& program_;
  std::vector<IndexId> outer_;
  double points_;
  std::vector<IndexId> looped_;
  Scopes<ExprId, bool> seen_;
  std::set<ExprId> held_;
  std::set<ExprId> loads_;
  std::map<ArrayId, double> read_;
  std::map<ArrayId, double> written_;
  double operations_ = 0;
  std::size_t nodes_ = 0;
  int branches_ = 0;  ///< around the node being visited
};

Estimate of_nest(PlanBuilder& builder, const std::vector<Statement>& nest) {
  const auto shape = shape_of(builder, nest);
  if (!shape || std::ssize(nest) > builder.tuning.tuple_stores || !loose_reductions(builder, nest, &*shape).empty())
    return {};
  Tally tally(builder, shape->outer);
  tally.shape = &*shape;
  std::vector<ExprId> items;
  std::vector<ExprId> values;
  for (const Statement& statement : nest) {
    tally.store(statement.array, tally.points(indices_of(statement.loops)));
    (shape->is_inner(statement) && shape->kind == Shape::Kind::reduce ? items : values).push_back(statement.value);
  }
  double more = 0;
  const auto add_pass = [&](const Pass& pass, const std::vector<IndexId>& inner) {
    items.insert(items.end(), {pass.filter, pass.item});
    more += tally.points(builder.program[pass.reduction].free) * tally.points(inner) /
            static_cast<double>(builder.tuning.operations_per_byte);
    if (shape->kind == Shape::Kind::rows) tally.evaluate(std::exchange(items, {}));
  };
  for (const Pass& pass : shape->passes) add_pass(pass, shape->inner);
  if (shape->tile && shape->tile->is_nested) add_pass(shape->tile->pairs[0], shape->tile->axes.depth);
  for (std::size_t k = 0; shape->product && k < 2; ++k) {
    const LibraryProduct& product = *shape->product;
    const Expr& operand = builder.program[product.operands[k]];
    items.push_back(product.operands[k]);
    more += tally.points(shape->outer) * tally.points(product.axes.depth) / budget::tile_sharing;
    // It is laid out as a matrix first.
    if (!operand.as<Load>())
      more += 2 * budget::least_cost + 2 * tally.points(product.indices_of(k)) * bytes_of(operand.type);
  }
  bool is_too_large = false;
  if (const auto interior = shape->kind == Shape::Kind::map ? find_interior(builder, nest) : std::nullopt) {
    Tally border(builder, shape->outer);
    border.evaluate(values);
    is_too_large = border.is_too_large();
    values = interior->values;
  }
  // A stencil's map tests its subscripts only at the border, and its rows share what they read.
  const auto is_stencil = [&](const Statement& one) {
    return shape->is_inner(one) && find_interior(builder, {&one, 1});
  };
  tally.evaluate(items);
  if (shape->kind == Shape::Kind::reduce && any_of(nest, is_stencil)) tally.evaluate(items);
  tally.evaluate(values);
  return {tally.cost() + more, is_too_large || tally.is_too_large()};
}

Estimate of_recurrence(PlanBuilder& builder, const Recurrence& recurrence) {
  std::vector<IndexId> outer = recurrence.rows;
  outer.push_back(recurrence.time.index);
  Tally tally(builder, outer);
  for (const Recurrence::Held& held : recurrence.held) tally.hold(held.load);
  for (const Recurrence::Recent& recent : recurrence.recent) tally.hold(recent.load);
  tally.time = recurrence.time.index;
  std::vector<ExprId> values = recurrence.steady.values;
  for (const Recurrence::Recent& recent : recurrence.recent) values.push_back(recent.next);
  tally.evaluate(values);
  const double rows = tally.points(recurrence.rows);
  for (const Recurrence::Store& store : recurrence.stores)
    tally.store(store.array, store.once ? rows : tally.points(outer));
  const double slowdown = is_scan(builder, recurrence)
                              ? 1 + static_cast<double>(recurrence.held.size())
                              : std::max(1.0, static_cast<double>(builder.tuning.full_rows) / rows);
  return {tally.cost(slowdown), tally.is_too_large()};
}

Estimate of_sequence(PlanBuilder& builder, const Group& group) {
  const Program& program = builder.program;
  const sequences::Readers shared = shared_in(program, group.statements);
  const auto reading = reading_of(builder, group.statements);
  const bool is_a_search = group.statements.size() == 1 && shared.reads.size() == 1 &&
                           is_search(program[shared.reads[0]]) &&
                           sequences::as_comparison(builder.terms, builder.tuning, program[shared.reads[0]],
                                                    indices_of(group.statements[0].loops));
  // A length that has found no sequence to join is a plain sum.
  if (shared.reads.empty() && group.statements.size() == 1) return of_nest(builder, group.statements);
  if (!reading && !is_a_search) return {};
  const Expr& pattern = program[shared.reads[0]];
  Tally tally(builder, reading ? reading->rows : indices_of(group.statements[0].loops));
  // A radix sort counts the digits first.
  const int passes = reading && reading->demand.method == sequences::Method::radix ? 2 : 1;
  for (int pass = 0; reading && pass < passes; ++pass) tally.evaluate({pattern.operands[0], pattern.operands[1]});
  for (const ExprId id : shared.lengths) tally.hold(id);
  for (const ExprId id : reading ? shared.reads : std::vector<ExprId>{}) tally.hold(id);
  for (const Statement& statement : group.statements) {
    tally.store(statement.array, tally.points(indices_of(statement.loops)));
    tally.evaluate(parts_of(program, statement));
  }
  const double items = reading ? tally.points(reading->rows) * static_cast<double>(reading->count) : 0;
  const bool sorts_all = reading && reading->demand.method >= sequences::Method::network;
  return {tally.cost() + items * (sorts_all ? budget::sort_bytes * passes : 1), tally.is_too_large()};
}

Estimate of_statements(PlanBuilder& builder, const Group& group) {
  const bool is_scatter = group.kind == Group::Kind::scatter;
  Estimate total{0, false};
  for (std::span<const Statement> rest = group.statements; !rest.empty();) {
    const std::span<const Statement> some = rest.first(is_scatter ? rest.size() : 1);
    rest = rest.subspan(some.size());
    std::vector<IndexId> outer = indices_of(some[0].loops);
    if (group.time && !contains(outer, group.time->index)) outer.push_back(group.time->index);
    Tally tally(builder, outer);
    std::vector<ExprId> parts;
    for (const Statement& statement : some) {
      for (const ExprId part : parts_of(builder.program, statement)) parts.push_back(part);
      if (group.kind != Group::Kind::check) tally.store(statement.array, tally.points(outer));
    }
    tally.evaluate(parts);
    total = {total.cost + tally.cost(group.time ? budget::serial_slowdown : 1),
             total.is_too_large || tally.is_too_large()};
  }
  return total;
}

}  // namespace

double weight_of(const PlanBuilder& builder, ExprId id) {
  const Program& program = builder.program;
  const Expr& expr = program[id];
  if (expr.uniform() || expr.as<Sequence>() || builder.request.sizes.affine(id)) return 0;
  if (expr.as<Load>()) {
    if (expr.operands.empty() || builder.request.sizes.affine(expr.operands.back())) return 1;
    // Neighbours along any other subscript are no vector.
    return program[expr.operands.back()].formula ? budget::function_weight : budget::gather_weight;
  }
  if (expr.as<Foreign>()) return budget::call_cost;
  if (expr.as<Random>()) return budget::function_weight;
  const bool divides = expr.is(Op::divide) || expr.is(Op::floor_divide) || expr.is(Op::modulo);
  return divides || is_call(expr) ? budget::function_weight : expr.is_fused() ? 0.25 : 1;
}

Estimate estimate(PlanBuilder& builder, const Group& group) {
  if (group.kind == Group::Kind::nest) return of_nest(builder, group.statements);
  if (group.kind == Group::Kind::sequence) return of_sequence(builder, group);
  if (group.time) {
    const auto found = recurrence_of(builder, region_of(group.statements), *group.time, group.kept);
    if (const auto* recurrence = std::get_if<Recurrence>(&found)) return of_recurrence(builder, *recurrence);
    if (group.kind == Group::Kind::recurrence) return {};
  }
  return of_statements(builder, group);
}

}  // namespace ricci
