#include "check/ellipses.hpp"
#include "check/terms.hpp"

namespace ricci {
namespace {

/// The operands of a chain of `a` and `b`, in order.
std::vector<TermId> flatten(const Resolved& resolved, TermId root, Op a, Op b) {
  std::vector<TermId> leaves;
  for (std::vector<TermId> pending = {root}; !pending.empty();) {
    const TermId id = pending.back();
    pending.pop_back();
    const Term& term = resolved[id];
    if (term.is(a) || term.is(b) || term.is(Op::detach)) {
      pending.insert(pending.end(), term.operands.rbegin(), term.operands.rend());
    } else {
      leaves.push_back(id);
    }
  }
  return leaves;
}

class IndexRules {
 public:
  IndexRules(const syntax::Syntax& syntax, const Program& program, const Resolved& resolved,
             const ResolvedStatement& statement)
      : syntax_(syntax), program_(program), resolved_(resolved), statement_(statement) {}

  [[nodiscard]] std::size_t subscripts_holding(IndexId index) const {
    std::size_t count = 0;
    for (const TermId element : statement_.elements) {
      for (const TermId subscript : resolved_[element].operands) count += holds(subscript, index) ? 1 : 0;
    }
    for (const TermId sequence : statement_.sequences)
      count += holds(resolved_[sequence].as<term::Reduction>()->argument.value(), index) ? 1 : 0;
    return count;
  }

  void require_in_every_term(IndexId index) const {
    const std::vector<TermId> added = flatten(resolved_, statement_.value, Op::add, Op::subtract);
    const auto has = std::find_if(added.begin(), added.end(), [&](TermId id) { return holds(id, index); });
    const auto lacks = std::find_if(added.begin(), added.end(), [&](TermId id) { return !holds(id, index); });
    if (has == added.end() || lacks == added.end()) return;
    const std::string name = is_leading(index) ? std::string(syntax::ellipsis) : program_.indices[index].name;
    refuse(ErrorKind::value,
           concat(text(*lacks), " would be added once for every ", is_leading(index) ? "position in " : "", name),
           {resolved_[*lacks].span},
           concat("to add it once, write sum[", name, "](", text(*has), ") beside it\nto add it every time, write sum[",
                  name, "](", text(statement_.value), ")"));
  }

  void require_in_no_range(IndexId index) const {
    const std::string& name = program_.indices[index].name;
    for (const IndexId loop : statement_.loops) {
      const auto& range = resolved_.ranges[loop];
      if (!range || !(holds(range->start, index) || holds(range->stop, index) || holds(range->step, index))) continue;
      refuse(ErrorKind::value, concat("the range of ", program_.indices[loop].name, " uses ", name, ", which has none"),
             {program_.indices[index].span},
             concat("give it one first: for ", name, " in range(stop), ...\nif ", name,
                    " is meant as a scalar, pass it as an argument"));
    }
  }

  void require_einstein(IndexId index) const {
    const std::vector<TermId> factors = flatten(resolved_, statement_.value, Op::multiply, Op::multiply);
    const bool plain =
        all_of(factors, [&](TermId id) { return !holds(id, index) || resolved_[id].as<term::Element>(); });
    if (plain && subscripts_holding(index) >= 2 && !(statement_.filter && holds(*statement_.filter, index))) return;

    const std::string& name = program_.indices[index].name;
    const TermId inner = smallest_holding(statement_.value, index);
    std::string fix = concat("to add up the whole right side, write sum[", name, "](", text(statement_.value), ")");
    const bool filters = statement_.filter && holds(*statement_.filter, index);
    if (filters) {
      fix = concat("to add up the whole right side, move the filter in: sum[", name, "](", text(statement_.value),
                   " if ", text(statement_.filter.value()), ")");
    }
    const Span whole = resolved_[statement_.value].span;
    const Span part = resolved_[inner].span;
    if (!filters && inner != statement_.value && whole.begin <= part.begin && part.end <= whole.end) {
      fix += concat("\nto add up first, write ", quote(syntax_.source, {whole.begin, part.begin}), "sum[", name, "](",
                    text(inner), ")", quote(syntax_.source, {part.end, whole.end}));
    }
    if (!program_.arrays[statement_.array].argument && !statement_.filter)
      fix = concat("for one result for each ", name, ", write ", target_with_all_indices(), " = ...\n", fix);
    refuse(ErrorKind::value, concat("the index ", name, " is not on the left, and it is unclear what to do with it"),
           {program_.indices[index].span}, concat(fix, "\nif ", name, " is meant as a scalar, pass it as an argument"));
  }

 private:
  [[nodiscard]] bool holds(TermId id, IndexId index) const { return contains(resolved_[id].free, index); }
  [[nodiscard]] bool is_leading(IndexId index) const { return is_leading_index(program_.indices[index].name); }
  [[nodiscard]] std::string text(TermId id) const { return quote(syntax_.source, resolved_[id].span); }

  [[nodiscard]] std::string target_with_all_indices() const {
    std::vector<std::string> subscripts;
    if (syntax_.nodes[statement_.written->target].as<syntax::Reference>()->has_ellipsis)
      subscripts.emplace_back(syntax::ellipsis);
    for (const TermId subscript : resolved_[statement_.target].operands) {
      const auto* const value = resolved_[subscript].as<IndexValue>();
      if (!value || !is_leading(value->index)) subscripts.push_back(text(subscript));
    }
    for (const IndexId index : statement_.loops) {
      if (!holds(statement_.target, index) && !resolved_.ranges[index])
        subscripts.push_back(program_.indices[index].name);
    }
    return concat(written_name(program_.arrays[statement_.array].name), "[", join(subscripts, ","), "]");
  }

  [[nodiscard]] TermId smallest_holding(TermId id, IndexId index) const {
    for (;;) {
      const Term& term = resolved_[id];
      std::vector<TermId> parts = term.operands;
      if (term.as<term::Expansion>()) parts.pop_back();
      std::erase_if(parts, [&](TermId part) { return !holds(part, index); });
      if (parts.size() != 1 || term.as<term::Element>()) return id;
      id = parts[0];
    }
  }

  const syntax::Syntax& syntax_;
  const Program& program_;
  const Resolved& resolved_;
  const ResolvedStatement& statement_;
};

}  // namespace

void settle_indices(const syntax::Syntax& syntax, const Program& program, Resolved& resolved,
                    ResolvedStatement& statement) {
  const IndexRules rules(syntax, program, resolved, statement);
  const std::optional<Op> update = statement.written->update;
  for (const IndexId index : statement.loops) {
    if (resolved.ranges[index] || rules.subscripts_holding(index) > 0) continue;
    const std::string& name = program.indices[index].name;
    const Span span = program.indices[index].span;
    const bool has_ended = any_of(program.indices, [&](const Index& other) {
      return other.steps_block && other.name == name && other.span.begin < span.begin;
    });
    refuse_missing(syntax, program, name, span,
                   has_ended ? concat("; a block's index ends with its block, so save it there: at = ", name)
                             : concat("; if it is an index, give it a range: for ", name, " in range(stop)"));
  }
  std::vector<IndexId> summed;
  for (const IndexId index : statement.loops) {
    if (contains(resolved[statement.target].free, index)) continue;
    if (update == Op::add || update == Op::subtract) rules.require_in_every_term(index);
    if (update || resolved.ranges[index]) continue;
    rules.require_in_no_range(index);
    rules.require_einstein(index);
    summed.push_back(index);
  }
  if (summed.empty()) return;
  std::erase_if(statement.loops, [&](IndexId index) { return contains(summed, index); });
  append(statement.reduced, summed);
  statement.value = resolved.add(term::Reduction{Reducer::sum, summed, Guarding::none}, {statement.value},
                                 resolved[statement.value].span, program);
}

}  // namespace ricci
