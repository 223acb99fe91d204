#include "schedule/scatter/sorted_steps.hpp"

#include "classify/state_uses.hpp"
#include "graph/extents.hpp"
#include "schedule/pointwise/own_maps.hpp"
#include "schedule/recurrence/own_steps.hpp"
#include "schedule/recurrence/recurrence.hpp"
#include "schedule/sequence/radix_sort.hpp"

namespace ricci {
namespace {

class SortedSteps {
 public:
  SortedSteps(PlanBuilder& builder, const KeyedSteps& steps)
      : builder_(builder),
        steps_(steps),
        count_(iterations(builder, steps.loops)),
        bins_(saturating_product(steps.shape)),
        time_(terms_.add_index(count_)),
        at_(exprs_.index(time_)),
        sorted_(radix_sort(builder, write_keys(), bins_)),
        in_order_(builder.program, terms_.in_iteration(steps.loops, terms_.load(sorted_.order, {at_}))) {}

  void run() {
    const Recurrence& step = steps_.step;
    std::vector<ExprId> values;
    for (const ExprId id : step.held.empty() ? step.edge.stored : std::vector<ExprId>{})
      values.push_back(in_order_(id));
    if (!step.held.empty()) values = take_steps();

    const ExprId is_last = exprs_.apply(Op::equal, at_, exprs_.given(count_ - 1));
    const ExprId ends_bin =
        exprs_.both(is_in_bin(), exprs_.either(is_last, exprs_.apply(Op::not_equal, key(0), key(1))));
    std::vector<Statement> writes;
    for (std::size_t k = 0; k < values.size(); ++k) {
      std::vector<ExprId> subscripts;
      for (const ExprId subscript : step.stores[k].subscripts) subscripts.push_back(in_order_(subscript));
      writes.push_back(terms_.statement(step.stores[k].array, subscripts, values[k], loops_over(step.rows)));
      if (step.stores[k].once) writes.back().filter = ends_bin;
    }
    plan_own_maps(builder_, writes, "put the results in their places");
  }

 private:
  ExprId key(std::int64_t ahead) { return terms_.load(sorted_.keys, {exprs_.plus(at_, ahead)}); }
  ExprId is_in_bin() { return exprs_.apply(Op::less, exprs_.convert(key(0), DType::int64), exprs_.given(bins_)); }

  [[nodiscard]] std::vector<IndexId> loops_over(std::vector<IndexId> rows) const {
    rows.insert(rows.begin(), time_);
    return rows;
  }

  /// A step in no bin goes after all others.
  ArrayId write_keys() {
    ExprId bin = exprs_.integer(0);
    ExprId inside = steps_.has_bin;
    for (std::size_t axis = 0; axis < steps_.key.size(); ++axis) {
      const ExprId extent = exprs_.given(steps_.shape[axis]);
      bin = exprs_.apply(Op::add, exprs_.apply(Op::multiply, bin, extent), steps_.key[axis]);
      inside = exprs_.both(inside, terms_.within({exprs_.integer(0), extent, exprs_.integer(1)}, steps_.key[axis]));
    }
    const ArrayId keys = builder_.add_array(builder_.add_scratch(unsigned_type_for(bins_), {count_}));
    plan_own_maps(builder_,
                  {terms_.statement(keys, {terms_.iteration_number(steps_.loops)},
                                    exprs_.select(inside, bin, exprs_.given(bins_)), indices_of(steps_.loops))},
                  "find each step's bin");
    return keys;
  }

  /// Has it computed in parallel, for the steps to read in order.
  ExprId gathered(ExprId value) {
    const bool has_rows = exprs_[value].free.size() > 1;
    const std::vector<IndexId> rows = has_rows ? steps_.step.rows : std::vector<IndexId>{};
    const RowArray array(builder_, rows, exprs_[value].type, {count_}, true);
    const Recurrence::Store store = array.store({at_}, false);
    gathers_[has_rows].push_back(terms_.statement(store.array, store.subscripts, value, loops_over(rows)));
    return array.load({at_});
  }

  bool can_gather(const Expr& expr, ExprId id) const {
    const std::vector<IndexId> loops = loops_over(steps_.step.rows);
    return contains(expr.free, time_) && !expr.is_fused() &&
           all_of(expr.free, [&](IndexId index) { return contains(loops, index); }) &&
           !exprs_.any_under(id, [](const Expr& part) { return part.as<Foreign>() != nullptr; });
  }

  /// Returns a load of each store's value.
  std::vector<ExprId> take_steps() {
    const Recurrence& step = steps_.step;
    const ExprId follows =
        exprs_.both(exprs_.apply(Op::less, exprs_.integer(0), at_), exprs_.apply(Op::equal, key(0), key(-1)));
    const ExprId continues = exprs_.both(is_in_bin(), follows);
    const ExprId goes_on = gathered(continues);
    Recurrence made;
    made.time = {time_};
    made.rows = step.rows;
    std::map<ExprId, ExprId> renamed;
    std::map<ExprId, ExprId> entering;
    for (const Recurrence::Held& held : step.held) {
      const ExprId nothing = exprs_.literal(false, exprs_[held.load].type);
      const ExprId own = renamed[held.load] = new_held(builder_, exprs_[held.load].type, step.rows);
      made.held.push_back({own, nothing});
      entering[own] = exprs_.select(goes_on, own, gathered(exprs_.select(continues, nothing, in_order_(held.start))));
    }
    StateUses uses(exprs_, made.state());
    Rewrite with_own_state = replacing(builder_.program, renamed);
    Rewrite with_gathers(builder_.program, [&](ExprId id) -> std::optional<ExprId> {
      if (entering.contains(id)) return entering[id];
      return !uses.any(id) && can_gather(exprs_[id], id) ? std::optional(gathered(id)) : std::nullopt;
    });
    const auto moved = [&](ExprId id) { return with_gathers(in_order_(with_own_state(id))); };
    for (const ExprId id : step.edge.next) made.edge.next.push_back(moved(id));
    std::map<ExprId, ExprId> results;
    std::vector<ExprId> loads;
    for (const ExprId id : step.edge.stored) {
      if (!results.contains(id)) {
        const RowArray array(builder_, step.rows, exprs_[id].type, {count_}, true);
        made.stores.push_back(array.store({at_}, false));
        made.edge.stored.push_back(moved(id));
        results[id] = array.load({at_});
      }
      loads.push_back(results[id]);
    }
    std::vector<ExprId> roots = made.edge.next;
    roots.insert(roots.end(), made.edge.stored.begin(), made.edge.stored.end());
    made.edge.values = exprs_.shared_first(roots);
    made.steady = made.edge;
    for (const auto& some : gathers_) plan_own_maps(builder_, some, "gather in that order");
    schedule_recurrence(builder_, made, "take each bin's steps");
    return loads;
  }

  PlanBuilder& builder_;
  ProgramBuilder& terms_ = builder_.terms;
  Exprs& exprs_ = terms_.exprs;
  const KeyedSteps& steps_;
  std::int64_t count_;
  std::int64_t bins_;
  IndexId time_;  ///< of the steps in their sorted order
  ExprId at_;
  Sorted sorted_;
  Substitution in_order_;
  std::array<std::vector<Statement>, 2> gathers_;  ///< without the rows, and with them
};

}  // namespace

void plan_sorted_steps(PlanBuilder& builder, const KeyedSteps& steps) { SortedSteps(builder, steps).run(); }

}  // namespace ricci
