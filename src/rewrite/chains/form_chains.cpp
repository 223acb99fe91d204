#include "rewrite/chains/form_chains.hpp"

#include "fuse/lift.hpp"
#include "fuse/tuples.hpp"
#include "graph/definitions.hpp"
#include "graph/extents.hpp"
#include "ir/interruption.hpp"
#include "ir/uses.hpp"
#include "rewrite/chains/draft.hpp"

namespace ricci {
namespace chains {
namespace {

/// What earlier tries have ruled out.
struct Limits {
  std::set<ArrayId> pinned;
  bool only_products = false;  ///< as scores
  bool keeps_order = false;    ///< of the scores that the program repeats
};

class Former {
 public:
  Former(PlanBuilder& builder, const Graph& operations, const Scope& scope, const Limits& limits)
      : builder_(builder),
        program_(builder.program),
        scope_(scope),
        limits_(limits),
        definitions_(builder, operations, limits.pinned) {
    for (const Group& operation : operations) add(operation);
  }

  [[nodiscard]] bool is_idle() const { return drafts_.empty(); }

  /// Without what is no longer needed. Tightens the limits if they do not give a good graph.
  std::optional<Graph> finish(std::set<ArrayId> live, Limits& limits) {
    for (const Draft& draft : drafts_) take_maps(draft);
    Graph kept;
    bool has_items = false;
    bool has_values = false;
    for (std::size_t position = entries_.size(); position-- > 0;) {
      Group& group = entries_[position];
      const auto draft = std::ranges::find(drafts_, position, &Draft::position);
      if (draft != drafts_.end()) close(*draft, live);
      if (group.statements.empty()) continue;
      const Effects effects = effects_of(builder_, group);
      if (group.kind == Group::Kind::nest && !intersect(effects.writes, live)) continue;
      live.insert(effects.reads.begin(), effects.reads.end());
      kept.push_back(group.whole ? at_its_best(builder_, group).group : group);
      if (!group.chain) continue;
      kept.insert(kept.end(), draft->layouts.begin(), draft->layouts.end());
      for (const Group& layout : draft->layouts) live.merge(effects_of(builder_, layout).reads);
      has_items = has_items || !has_only_products(*group.chain);
      has_values = has_values || group.chain->width;
    }
    // A nested tile serves those as well.
    if (has_items && !has_values) return limits.only_products = true, std::nullopt;
    if (any_of(kept, [&](const Group& group) { return repeats_a_score(group); }))
      return limits.keeps_order = true, std::nullopt;
    std::erase_if(tables_, [&](ArrayId table) { return !live.contains(table); });
    limits.pinned.insert(tables_.begin(), tables_.end());
    return tables_.empty() ? std::optional(Graph(kept.rbegin(), kept.rend())) : std::nullopt;
  }

 private:
  [[nodiscard]] bool has_only_products(const Chain& chain) const {
    return all_of(chain.scores, [&](const Chain::Score& score) { return is_product(program_, chain, score); });
  }

  /// The counts of the sums that are taken in order, so that they have one value wherever they stand.
  std::set<std::int64_t> repeated_in(const std::vector<ExprId>& roots) {
    std::set<std::int64_t> counts;
    for (const ExprId root : roots) {
      program_.exprs.for_each_under(root, [&](const Expr& expr) {
        const Reduce* const reduce = expr.as<Reduce>();
        if (reduce && program_.is_in_order(*reduce)) counts.insert(fixed_count(builder_, reduce->indices).value_or(0));
      });
    }
    return counts;
  }

  /// Whether it may take in order what a chain has taken as a score.
  bool repeats_a_score(const Group& group) {
    std::vector<ExprId> roots = group.chain ? group.chain->items() : std::vector<ExprId>{};
    for (const Statement& statement : group.statements)
      std::ranges::copy(parts_of(program_, statement), std::back_inserter(roots));
    return any_of(repeated_in(roots), [&](std::int64_t count) { return repeated_.contains(count); });
  }

  void add(Group operation) {
    Interruptible::poll();
    if (operation.whole) operation.statements = {*operation.whole};
    // What follows a check may trust it.
    if (operation.can_fail()) first_open_ = drafts_.size();
    const bool is_open = !operation.can_fail() && operation.statements.size() == 1 && !operation.time &&
                         contains(std::array{Group::Kind::nest, Group::Kind::scatter}, operation.kind);
    if (!is_open || !take_reductions(operation)) return put(std::move(operation));
    for (Group& part : lift(builder_, operation.statements, operation.reads)) put(std::move(part));
  }

  void put(Group operation) {
    if (operation.whole) operation.statements = {*operation.whole};
    definitions_.add(operation, entries_.size());
    entries_.push_back(std::move(operation));
  }

  /// Inner ones first. Returns whether there are any.
  bool take_reductions(Group& operation) {
    Statement& statement = operation.statements[0];
    if (!builder_.terms.has_reduction(statement.value)) return false;
    std::set<ExprId> guarded;
    for (const Use& use : uses_in(program_, statement)) {
      if (!use.guards.empty()) guarded.insert(use.expr);
    }
    const ExprId before = statement.value;
    statement.value = Rewrite(program_, nullptr, [&](ExprId original, ExprId id) {
      const Reads reads = guarded.contains(original) ? Reads::speculative : operation.reads;
      const auto fold = program_[id].as<Reduce>() && !program_.exprs.reads(id, statement.array)
                            ? as_row_fold(builder_, definitions_, id, reads)
                            : std::nullopt;
      return (fold ? take(*fold, operation.origin) : std::nullopt).value_or(id);
    })(before);
    return statement.value != before;
  }

  std::optional<ExprId> take(const RowFold& fold, std::size_t origin) {
    const std::set<std::int64_t> repeated = repeated_in({fold.weight, fold.filter});
    if (limits_.keeps_order && !repeated.empty()) return std::nullopt;
    const auto join_to = [&](Draft& draft) -> std::optional<ExprId> {
      Draft joined = draft;
      const auto value = join(builder_, definitions_, joined, fold, origin);
      if (!value || (limits_.only_products && !has_only_products(joined.chain))) return std::nullopt;
      draft = std::move(joined);
      for (const ExprId total : draft.chain.totals())
        definitions_.note_write(program_[total].as<Load>()->array, draft.position);
      repeated_.insert(repeated.begin(), repeated.end());
      tables_.insert(fold.tables.begin(), fold.tables.end());
      return value;
    };
    for (std::size_t k = drafts_.size(); k-- > first_open_ && drafts_.size() - k <= budget::partners;) {
      if (const auto value = join_to(drafts_[k])) return value;
    }
    Draft draft = draft_for(builder_, fold, entries_.size(), origin);
    const auto value = join_to(draft);
    if (!value) return std::nullopt;
    drafts_.push_back(std::move(draft));
    entries_.push_back({.kind = Group::Kind::chain, .origin = origin});
    return value;
  }

  /// The statement at the chain's own point, if it has one for each total that it reads.
  std::optional<Statement> at_point(const Draft& draft, Statement statement) {
    const std::vector<ExprId> totals = draft.chain.totals();
    const auto own_of = [&](ExprId load) {
      return std::ranges::find(totals, program_[load].as<Load>()->array,
                               [&](ExprId id) { return program_[id].as<Load>()->array; });
    };
    Values values;
    for (const ExprId load : loads_of(program_, {&statement, 1})) {
      const std::vector<ExprId>& subscripts = program_[load].operands;
      if (own_of(load) == totals.end() || subscripts.size() != statement.loops.size()) continue;
      for (std::size_t axis = 0; axis < subscripts.size(); ++axis) {
        const auto* const index = program_[subscripts[axis]].as<IndexValue>();
        const ExprId own = program_[*own_of(load)].operands[axis];
        if (index && run_alike(builder_, {index->index}, program_[own].free)) values[index->index] = own;
      }
    }
    if (values.empty() || values.size() != statement.loops.size()) return std::nullopt;
    Substitution(program_, values)(statement);
    std::set<IndexId> loops;
    for (const auto& entry : values) loops.insert(program_[entry.second].free[0]);
    for (const IndexId index : loops) statement.loops.push_back({index});
    const auto is_at_hand = [&](ExprId load) {
      return own_of(load) != totals.end() ? *own_of(load) == load : !definitions_.is_later(load, draft.position);
    };
    return loops.size() == values.size() && all_of(loads_of(program_, {&statement, 1}), is_at_hand)
               ? std::optional(statement)
               : std::nullopt;
  }

  /// Moves into the chain each later map that needs nothing else.
  void take_maps(const Draft& draft) {
    Group& group = entries_[draft.position];
    for (const ExprId total : draft.chain.totals()) {
      const Expr& load = program_[total];
      group.statements.push_back(builder_.terms.statement(load.as<Load>()->array, load.operands, total, load.free));
      group.statements.back().origin = draft.origin;
    }
    const std::size_t first_map = group.statements.size();
    for (Group& later : std::span(entries_).subspan(draft.position + 1)) {
      if (later.can_fail() ||
          std::ssize(group.statements) - std::ssize(draft.chain.totals()) >= builder_.tuning.tuple_stores)
        break;
      if (later.statements.empty() || !builder_.aliases.empty() || !definitions_.defines(later) ||
          scope_.filled.contains(later.statements[0].array) || later.reads != Reads::safe ||
          builder_.terms.has_reduction(later.statements[0].value))
        continue;
      Statement statement = later.statements[0];
      for (const Statement& taken : std::span(group.statements).subspan(first_map))
        forward(builder_, {&taken, 1}, {&statement, 1}, {});
      const auto moved = at_point(draft, statement);
      if (!moved) continue;
      group.statements.push_back(*moved);
      later.statements.clear();
    }
  }

  /// Leaves the chain only what is wanted of it.
  void close(const Draft& draft, const std::set<ArrayId>& live) {
    Group& group = entries_[draft.position];
    std::erase_if(group.statements, [&](const Statement& statement) { return !live.contains(statement.array); });
    const std::vector<ExprId> loads = loads_of(program_, group.statements);
    Chain chain = draft.chain;
    std::erase_if(chain.sums, [&](const Chain::Sum& sum) { return !contains(loads, sum.total); });
    const auto plain = std::stable_partition(chain.sums.begin(), chain.sums.end(),
                                             [](const Chain::Sum& sum) { return sum.values.has_value(); });
    if (plain == chain.sums.begin()) chain.width.reset();
    group.reads = draft.reads;
    group.chain = std::make_shared<Chain>(std::move(chain));
  }

  PlanBuilder& builder_;
  Program& program_;
  const Scope& scope_;
  const Limits& limits_;
  Definitions definitions_;
  Graph entries_;  ///< one with no statements is a draft's place, or has moved into it
  std::vector<Draft> drafts_;
  std::size_t first_open_ = 0;
  std::set<ArrayId> tables_;  ///< whose scores chains compute
  std::set<std::int64_t> repeated_;
};

}  // namespace
}  // namespace chains

std::optional<Graph> form_chains(PlanBuilder& builder, const Graph& operations, const Scope& scope) {
  if (!any_of(operations, [&](const Group& group) {
        return group.kind == Group::Kind::nest && may_have_chains(builder, group.statements);
      }))
    return std::nullopt;
  for (chains::Limits limits;;) {
    const chains::Limits tried = limits;
    chains::Former former(builder, operations, scope, tried);
    if (former.is_idle()) return std::nullopt;
    if (auto formed = former.finish(scope.live, limits)) return formed;
  }
}

}  // namespace ricci
