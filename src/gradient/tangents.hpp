#pragma once

#include "gradient/flows.hpp"

namespace ricci {

/// The chain rule within one statement, forwards. It chooses the branches and items that `flows_under` does.
class Tangents {
 public:
  /// `tangent_of` gives the array that has an active array's tangent. `target` is the statement's.
  Tangents(ProgramBuilder& builder, const std::set<ArrayId>& active, std::function<ArrayId(ArrayId)> tangent_of,
           ArrayId target);

  /// It has the value's type, and is 0 if the value reads no active array.
  ExprId operator()(ExprId value);

 private:
  ExprId find(ExprId id);
  ExprId operation(ExprId id, Op op);
  ExprId varies(ExprId id);
  ExprId find_where_varies(const Expr& expr);
  ExprId sequence(const Expr& expr);
  ExprId reduction(ExprId id);
  std::vector<ExprId> terms_of(ExprId item, int depth);
  ExprId sum(const Expr& expr);
  ExprId product(ExprId id);
  ExprId logsumexp(const Expr& expr);
  ExprId extreme(const Expr& expr);
  ExprId item_at(IndexId index, ExprId item, ExprId filter, ExprId place);
  ExprId reduce(Reduce reduce, ExprId body, ExprId filter, std::optional<ExprId> position = std::nullopt);
  ExprId after(std::vector<ExprId> first, ExprId value);

  ProgramBuilder& builder_;
  Exprs& exprs_;
  Activity is_active_;
  std::function<ArrayId(ArrayId)> tangent_of_;
  ArrayId target_;
  std::map<ExprId, ExprId> known_;
  std::map<ExprId, ExprId> varies_;
};

}  // namespace ricci
