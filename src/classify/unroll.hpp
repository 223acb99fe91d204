#pragma once

#include <functional>

#include "ir/uses.hpp"

namespace ricci {

/// Rewrites expressions for given values of some indices, and writes short reductions out item by item.
/// The results evaluate what the originals do, but do not fail.
class Unroller {
 public:
  static constexpr std::int64_t most_items = 17;

  /// `on_load` gets each load, with its subscripts rewritten, and gives what stands for it. `room` says how many
  /// items of a reduction may be written out.
  Unroller(
      Program& program, Sizes& sizes, std::function<ExprId(ExprId)> on_load,
      std::function<std::int64_t(ExprId)> room = [](ExprId /*reduction*/) { return most_items; })
      : program_(program), exprs_(program.exprs), sizes_(sizes), on_load_(std::move(on_load)), room_(std::move(room)) {}

  /// Forgets all that was rewritten before.
  void start(const std::map<IndexId, ExprId>& indices);
  ExprId rewrite(ExprId id);

  /// The code has grown too large, or a reduction that stays has bounds that would change. The results are then void.
  [[nodiscard]] bool has_failed() const { return budget_ < 0; }

 private:
  ExprId rewrite_anew(ExprId id);
  ExprId reduction(ExprId id);
  /// Calls `visit` with the reduction's indices set to each of their values, unless there are too many.
  bool for_each_item(const Expr& expr, std::size_t depth, std::int64_t room, const std::function<void()>& visit);

  Program& program_;
  Exprs& exprs_;
  Sizes& sizes_;
  std::function<ExprId(ExprId)> on_load_;
  std::function<std::int64_t(ExprId)> room_;
  Scopes<ExprId, ExprId> known_;
  int budget_ = 2000;
};

}  // namespace ricci
