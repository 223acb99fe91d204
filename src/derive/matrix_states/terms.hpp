#pragma once

#include "ir/program_builder.hpp"

namespace ricci::matrix_states {

/// A product where all the guards hold, and 0 elsewhere. Each guard is a branch of those before it.
struct Term {
  std::vector<ExprId> guards;
  std::vector<ExprId> factors;
};

/// The value as a sum of terms. Sums and branches are multiplied out only where they are `is_wide`. None if that makes
/// too many.
[[nodiscard]] std::optional<std::vector<Term>> terms_of(ProgramBuilder& builder, ExprId value,
                                                        const std::function<bool(ExprId)>& is_wide);

/// Leaves out a factor of 1.
[[nodiscard]] ExprId times(Exprs& exprs, ExprId a, ExprId b);
[[nodiscard]] ExprId product_of(ProgramBuilder& builder, const std::vector<ExprId>& factors, DType type);
[[nodiscard]] ExprId sum_of(ProgramBuilder& builder, const std::vector<ExprId>& values, DType type);
[[nodiscard]] ExprId value_of(ProgramBuilder& builder, const Term& term, DType type);

/// Substitutes, and spells all equal shifts of an index alike, so that equal values are likely to have one id.
[[nodiscard]] ExprId canonical(ProgramBuilder& builder, ExprId root, const Values& values);

/// What is left of the guards while an index has only these values. None if they cannot hold.
[[nodiscard]] std::optional<std::vector<ExprId>> guards_during(ProgramBuilder& builder,
                                                               const std::vector<ExprId>& guards, IndexId index,
                                                               Steps steps);

/// `index + offset`.
struct Shift {
  IndexId index;
  std::int64_t offset;
};
/// Only for an index that has a fixed range, with a step of 1 either way.
[[nodiscard]] std::optional<Shift> shift_of(ProgramBuilder& builder, ExprId subscript);

}  // namespace ricci::matrix_states
