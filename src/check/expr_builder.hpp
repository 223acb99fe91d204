#pragma once

#include <map>
#include <set>

#include <memory>

#include "check/types.hpp"
#include "ir/presence.hpp"

namespace ricci {

/// Turns typed terms into the program's expressions, refusing operands that do not fit their operation.
/// The indices in a term must have their ranges by then, unless they are a reduction's and have a written range.
class ExprBuilder {
 public:
  ExprBuilder(const syntax::Syntax& syntax, const Resolved& resolved, const Table<TermId, Type>& types,
              Program& program);

  /// In the type that it is computed in.
  ExprId build(TermId id);
  /// Converted for use beside values of `type`; a weak value must fit.
  ExprId as(TermId id, DType type);
  /// As an int64. `role` is "subscript" or "bound".
  ExprId integer(TermId id, std::string_view role);
  /// A subscript or a bound, counted from 0.
  ExprId position(TermId id, std::string_view role);
  /// In a Python function, one that is negative counts from the end.
  ExprId subscript(TermId id, ArrayId array, std::size_t axis);
  /// Refuses a term that is not an integer.
  void require_integer(TermId id, std::string_view role) const;
  /// The range as it was written, reversed if `apply_reversal` and it says so.
  Range range(const WrittenRange& written, bool apply_reversal);
  /// The value of a statement, in the type that its target is computed in.
  ExprId stored_value(const ResolvedStatement& statement);

  /// Records what a call's sizes must satisfy.
  void require(ExprId holds, Diagnostic diagnostic, std::vector<ExprId> values = {});

  [[nodiscard]] std::int64_t origin() const { return program_.origin; }
  [[nodiscard]] std::string text(TermId id) const { return quote(syntax_.source, resolved_[id].span); }

  /// `bounded` has, by extent, the subscripts that each of the statement's iterations finds in bounds.
  void begin_statement(std::multimap<ExprId, ExprId> bounded);

  /// A new length from data, for this read of a sequence.
  ExprId add_length(TermId sequence, IndexId index);

  Table<ArrayId, VersionId> versions;    ///< that reads see
  std::map<std::size_t, ExprId> counts;  ///< for each such length, once its read is built

 private:
  ExprId natural(TermId id);
  ExprId operation(TermId id, Op op);
  ExprId comparison(const Term& term, Op op);
  ExprId power(const Term& term, ExprId base, ExprId exponent);
  ExprId reduction(TermId id, const term::Reduction& written);
  /// Unless `??` covers it, a reduction that needs items fails without them.
  ExprId unless_empty(const Term& term, ExprId value, ExprId filter);
  ExprId mean(const Term& term, ExprId item, ExprId filter, DType type);
  ExprId spread(const Term& term, ExprId item, ExprId filter, DType type);
  ExprId picked_item(const Term& term, ExprId item, ExprId filter);
  ExprId read_sequence(TermId id, ExprId item, ExprId filter);
  ExprId quantile(const Term& term, ExprId item, ExprId filter, DType type);
  ExprId fraction(TermId id);
  ExprId draw(const Term& term, bool is_normal);
  ExprId counter(TermId id);
  /// The term's value as that type. What is weak and follows from `normal` is computed in it.
  ExprId computed_as(TermId id, DType type);
  ExprId expansion(const Term& term);
  ExprId cpp_call(TermId id, const std::string& name);
  ExprId fallback(TermId id);
  /// A weak integer from an array is checked as the statement runs.
  ExprId converted(TermId id, DType type);
  ExprId fits(ExprId integer, DType type);
  void require_fit(TermId id, DType type);
  void require_operands(const Term& term, Op op, DType type) const;

  ExprId in_bounds(ExprId subscript, ExprId extent);

  const syntax::Syntax& syntax_;
  const Resolved& resolved_;
  const Table<TermId, Type>& types_;
  Program& program_;
  Exprs& exprs_;
  Table<TermId, std::optional<ExprId>> built_;
  std::multimap<ExprId, ExprId> bounded_;
  std::unique_ptr<Presence> presence_;  ///< in this statement
  std::set<ExprId> required_;
  std::map<TermId, std::size_t> lengths_;
};

}  // namespace ricci
