#include "rewrite/cascade.hpp"

#include "classify/state_uses.hpp"
#include "graph/steps.hpp"
#include "schedule/recurrence/own_steps.hpp"

namespace ricci {
namespace {

class Cascade {
 public:
  using Part = StateUses::Set;

  Cascade(PlanBuilder& builder, const Recurrence& whole) : builder_(builder), whole_(whole) {
    StateUses uses(builder.program.exprs, whole.state());
    for (std::size_t k = 0; k < size_; ++k)
      needs_.push_back(uses.of(whole.edge.next[k]) | uses.of(whole.steady.next[k]));
    for (std::size_t through = 0; through < size_; ++through) {
      for (Part& own : needs_) own |= own[through] ? needs_[through] : Part{};
    }
  }

  std::vector<Part> parts() {
    std::vector<Part> parts;
    Summary last = Summary::none;
    for (const Part& cycle : cycles()) {
      const Summary own = summary_of(cycle);
      if (!parts.empty()) {
        const Summary both = summary_of(parts.back() | cycle);
        const bool are_scans = last == Summary::algebra && own == Summary::algebra;
        if (both == Summary::algebra || (both == Summary::monoid && !are_scans) ||
            std::max(last, own) < Summary::monoid) {
          parts.back() |= cycle;
          last = both;
          continue;
        }
      }
      parts.push_back(cycle);
      last = own;
    }
    return parts;
  }

  std::vector<Recurrence> link(const std::vector<Part>& parts) {
    // Last first, to learn what each must store.
    std::vector<Recurrence> stages;
    for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
      Recurrence stage = only(*part, stages.empty());
      for (const auto& [k, history] : histories_) {
        if (!(*part)[k]) continue;
        stage.stores.push_back(history.store({position()}, false));
        for (auto* const step : {&stage.edge, &stage.steady}) step->stored.push_back(whole_.held[k].load);
      }
      if (stage.stores.empty()) continue;
      drop_unused(builder_.program.exprs, stage);
      read_histories(stage, *part);
      stages.insert(stages.begin(), std::move(stage));
    }
    return stages;
  }

 private:
  enum class Summary : std::uint8_t { none, needless, monoid, algebra };

  /// The strongly connected parts, each after those that it needs.
  [[nodiscard]] std::vector<Part> cycles() const {
    std::vector<Part> found;
    for (Part done; done.count() < size_;) {
      for (std::size_t k = 0; k < size_; ++k) {
        Part cycle = Part{}.set(k);
        for (std::size_t other = 0; other < size_; ++other)
          cycle[other] = cycle[other] || (needs_[k][other] && needs_[other][k]);
        if (done[k] || (needs_[k] & ~done & ~cycle).any()) continue;
        found.push_back(cycle);
        done |= cycle;
      }
    }
    return found;
  }

  Summary summary_of(const Part& part) {
    bool recurs = false;
    for (std::size_t k = 0; k < size_; ++k) recurs = recurs || (part[k] && needs_[k][k]);
    if (!recurs) return Summary::needless;
    Recurrence stage = only(part, false);
    const auto found = algebra_of(builder_, stage);
    if (const auto* const algebra = std::get_if<Algebra>(&found); algebra && may_scan(builder_, *algebra, stage))
      return Summary::algebra;
    return monoid_of(builder_, stage) ? Summary::monoid : Summary::none;
  }

  /// The rest of the state is like any input to it, but is nowhere in memory yet.
  [[nodiscard]] Recurrence only(const Part& part, bool stores) const {
    Recurrence stage = whole_;
    const auto keep = [&](auto& items) {
      std::size_t k = 0;
      std::erase_if(items, [&](const auto& /*item*/) { return !part[k++]; });
    };
    keep(stage.held);
    for (auto* const step : {&stage.edge, &stage.steady}) {
      keep(step->next);
      if (!stores) step->stored.clear();
    }
    if (!stores) stage.stores.clear();
    if (!stores) stage.rereads.clear();
    return stage;
  }

  ExprId position() {
    Exprs& exprs = builder_.program.exprs;
    const Steps steps = builder_.request.sizes.steps(whole_.time);
    // In the direction of the other arrays.
    return exprs.apply(Op::subtract, exprs.index(whole_.time.index), exprs.given(std::min(steps.start, steps.last())));
  }

  void read_histories(Recurrence& stage, const Part& part) {
    const Steps steps = builder_.request.sizes.steps(whole_.time);
    const std::vector<ExprId> state = whole_.state();
    Rewrite rewrite(builder_.program, [&](ExprId id) -> std::optional<ExprId> {
      const auto k = static_cast<std::size_t>(std::ranges::find(state, id) - state.begin());
      if (k == size_) return std::nullopt;
      if (part[k]) return id;
      if (!histories_.contains(k)) {
        histories_.emplace(k, RowArray(builder_, whole_.rows, builder_.program[id].type,
                                       {std::abs(steps.last() - steps.start) + 1}, has_rows_across(builder_, whole_)));
      }
      return histories_.at(k).load({position()});
    });
    for (auto* const step : {&stage.edge, &stage.steady}) {
      for (auto* const ids : {&step->values, &step->next, &step->stored}) {
        for (ExprId& id : *ids) id = rewrite(id);
      }
    }
  }

  PlanBuilder& builder_;
  const Recurrence& whole_;
  std::size_t size_ = whole_.held.size();
  std::vector<Part> needs_;  ///< of each held value, after any number of steps
  std::map<std::size_t, RowArray> histories_;
};

}  // namespace

std::optional<std::vector<Recurrence>> split_cascade(PlanBuilder& builder, const Recurrence& whole) {
  if (whole.held.size() < 2 || !has_dense_rows(builder, whole)) return std::nullopt;
  Cascade cascade(builder, whole);
  const auto parts = cascade.parts();
  auto stages = parts.size() < 2 ? std::vector<Recurrence>{} : cascade.link(parts);
  return stages.empty() ? std::nullopt : std::optional(std::move(stages));
}

}  // namespace ricci
