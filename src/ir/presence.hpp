#pragma once

#include "ir/substitute.hpp"

namespace ricci {

/// How many items a reduction has, or with `Reducer::any` whether it has one.
[[nodiscard]] ExprId count_items(Program& program, Reducer reducer, const std::vector<IndexId>& indices, ExprId filter);

/// Makes the tests of whether expressions have a value. A test reads nothing out of bounds.
class Presence {
 public:
  using InBounds = std::function<ExprId(ArrayId array, std::size_t axis, ExprId subscript)>;

  /// With `counts_requirements`, a requirement that fails leaves no value either.
  Presence(Program& program, InBounds in_bounds, bool counts_requirements)
      : program_(program),
        exprs_(program.exprs),
        in_bounds_(std::move(in_bounds)),
        counts_requirements_(counts_requirements) {}

  /// False where a read in `id` is out of bounds, or a reduction in it has no value.
  ExprId of(ExprId id);
  /// For all that a reduction evaluates at one value of each of its first `depth` indices.
  ExprId of_items(const Expr& reduction, std::size_t depth);
  void know(ExprId id, ExprId presence) { known_.insert_or_assign(id, presence); }

 private:
  ExprId of_search(const Expr& search);

  Program& program_;
  Exprs& exprs_;
  InBounds in_bounds_;
  bool counts_requirements_;
  std::map<ExprId, ExprId> known_;
};

}  // namespace ricci
