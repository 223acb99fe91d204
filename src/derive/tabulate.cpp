#include "derive/tabulate.hpp"

#include "derive/repeats.hpp"
#include "derive/table.hpp"
#include "ir/contents.hpp"

namespace ricci {
namespace {

class Tabulator {
 public:
  Tabulator(ProgramBuilder& builder, const SizedProgram& given)
      : program_(builder.program),
        builder_(builder),
        tables_(builder, given.binding()),
        least_items_(given.tuning.reduce_items),
        least_work_(given.tuning.special_work) {}

  /// Returns whether it has changed anything.
  bool run(bool regroups, bool hoists) {
    while (share_a_repeat(regroups) || (hoists && hoist_an_invariant())) {
    }
    return has_marked_ || tables_.count() > 0;
  }

 private:
  using Group = std::vector<Occurrence>;

  /// None if a range is not fixed.
  std::optional<std::int64_t> count(const std::vector<IndexId>& indices) {
    return program_.are_fixed(indices) ? std::optional(builder_.sizes.points(indices)) : std::nullopt;
  }

  [[nodiscard]] const Reduce& reduce_of(const Occurrence& occurrence) const {
    return *program_[occurrence.use.expr].as<Reduce>();
  }

  bool is_worth_a_table(const Occurrence& occurrence) {
    return tables_.count() < budget::tables &&
           count(reduce_of(occurrence).indices).value_or(least_items_) >= least_items_;
  }

  [[nodiscard]] bool rounds(const Occurrence& occurrence) const {
    return rounds_as_grouped(program_[occurrence.use.expr]);
  }

  /// `any` and `all` stop at their answer. A short one's table is as a named value, which the fuser need not store.
  bool is_costly(const Occurrence& occurrence) {
    const Expr& expr = program_[occurrence.use.expr];
    std::vector<IndexId> all = reduce_of(occurrence).indices;
    all.insert(all.end(), expr.free.begin(), expr.free.end());
    const bool is_free = !program_.statements[occurrence.statement].block && !tables_.can_fail(occurrence.statement);
    return expr.type != DType::boolean && count(all) >= least_work_ &&
           (is_free ? tables_.count() < budget::tables : is_worth_a_table(occurrence));
  }

  /// Outer reductions first, since their tables take those inside them along.
  bool share_a_repeat(bool regroups) {
    std::map<std::size_t, Group> by_pattern;
    for (Occurrence& occurrence : tables_.occurrences()) {
      const Reduce& reduce = reduce_of(occurrence);
      if (rounds(occurrence) ? regroups && !program_.is_in_order(reduce) : is_costly(occurrence))
        by_pattern[hash_of_pattern(program_, occurrence.use.expr)].push_back(std::move(occurrence));
    }
    std::map<ExprId, Group, std::greater<>> repeats;
    for (auto& [hash, alike] : by_pattern) {
      for (Group& group : coinciding(std::move(alike))) {
        const ExprId first = group[0].use.expr;
        if (any_of(group, [&](const Occurrence& other) { return other.use.expr != first; }))
          repeats[first] = std::move(group);
      }
    }
    for (auto& [first, group] : repeats) {
      const bool pays =
          is_worth_a_table(group[0]) || all_of(group, [&](const Occurrence& one) { return is_costly(one); });
      if (group.size() <= budget::compared_totals && pays && share(group)) return true;
      if (!rounds(group[0])) continue;
      for (const Occurrence& occurrence : group) {
        for (const IndexId index : reduce_of(occurrence).indices) program_.indices[index].is_in_order = true;
      }
      has_marked_ = true;
    }
    return false;
  }

  /// In groups, each in the order of the program, between which no two may be the same computation.
  std::vector<Group> coinciding(Group alike) {
    if (alike.size() > budget::compared_totals) return {std::move(alike)};
    std::vector<std::size_t> leaders;
    for (std::size_t k = 0; k < alike.size(); ++k) {
      leaders.push_back(k);
      for (std::size_t other = 0; other < k; ++other) {
        if (leaders[other] != leaders[k] &&
            match(program_, builder_.sizes, alike[other].use.expr, alike[k].use.expr).may_coincide)
          std::replace(leaders.begin(), leaders.end(), std::size_t{leaders[k]}, std::size_t{leaders[other]});
      }
    }
    std::vector<Group> groups(alike.size());
    for (std::size_t k = 0; k < alike.size(); ++k) groups[leaders[k]].push_back(std::move(alike[k]));
    std::erase_if(groups, [](const Group& group) { return group.empty(); });
    return groups;
  }

  /// By the first that all the others are instances of.
  bool share(Group& group) {
    for (std::size_t pattern = 0; pattern < group.size(); ++pattern) {
      const auto is_instance = [&](Occurrence& occurrence) {
        const auto values = match(program_, builder_.sizes, group[pattern].use.expr, occurrence.use.expr).values;
        return values && (occurrence.values = *values, true);
      };
      if (std::all_of(group.begin(), group.end(), is_instance) && tables_.add(group[pattern].use.expr, group))
        return true;
    }
    return false;
  }

  bool hoist_an_invariant() {
    for (Occurrence& occurrence : tables_.occurrences()) {
      const Statement& statement = program_.statements[occurrence.statement];
      const Expr& expr = program_[occurrence.use.expr];
      std::vector<IndexId> repeats = indices_of(statement.loops);
      repeats.insert(repeats.end(), occurrence.use.within.begin(), occurrence.use.within.end());
      const bool leaves_block = statement.block && !tables_.reads_block(statement, occurrence.use.expr);
      if (leaves_block) repeats.push_back(program_.blocks[*statement.block].index);
      std::erase_if(repeats, [&](IndexId index) { return contains(expr.free, index); });

      const bool resists =
          statement.block || tables_.can_fail(occurrence.statement) || !count(reduce_of(occurrence).indices);
      if (!resists || count(repeats).value_or(2) < 2 || !is_worth_a_table(occurrence)) continue;
      for (const IndexId index : expr.free) occurrence.values[index] = program_.exprs.index(index);
      if (tables_.add(occurrence.use.expr, {occurrence})) return true;
    }
    return false;
  }

  Program& program_;
  ProgramBuilder& builder_;
  Tables tables_;
  std::int64_t least_items_;
  std::int64_t least_work_;
  bool has_marked_ = false;
};

std::optional<Program> with_tables(const SizedProgram& given, bool hoists) {
  ProgramCopy copy(given);
  if (!Tabulator(copy.builder, given).run(given.regroups, hoists)) return std::nullopt;
  return std::move(copy.program);
}

}  // namespace

std::optional<Program> tabulate(const SizedProgram& given) { return with_tables(given, true); }
std::optional<Program> share_repeats(const SizedProgram& given) { return with_tables(given, false); }

}  // namespace ricci
