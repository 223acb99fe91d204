#pragma once

#include <functional>

#include "ir/sizes.hpp"
#include "ir/substitute.hpp"
#include "tuning/tuning.hpp"

namespace ricci {

/// Writes short reductions out item by item. The results evaluate what the originals do, but do not fail.
class Unroller {
 public:
  /// `on_load` gets each load, with its subscripts rewritten, and gives what stands for it. `room` says how many
  /// items of a reduction may be written out.
  Unroller(Program& program, Sizes& sizes, std::function<ExprId(ExprId)> on_load,
           std::function<std::int64_t(ExprId)> room);
  Unroller(const Unroller&) = delete;
  Unroller& operator=(const Unroller&) = delete;

  /// Asks `on_load` again for each load, and gives these indices values.
  void start(const Values& indices);
  ExprId operator()(ExprId id) { return rewrite_.value()(substitution_.value()(id)); }
  /// The code has grown too large. The results are then void.
  [[nodiscard]] bool has_failed() const { return budget_ < 0; }

 private:
  std::optional<ExprId> written_out(ExprId id);
  /// Adds the values of the reduction's indices at each of its items, unless there are more than `room`.
  bool list_items(const Expr& expr, const Values& outer, std::int64_t room, std::vector<Values>& items);

  Program& program_;
  Sizes& sizes_;
  std::function<ExprId(ExprId)> on_load_;
  std::function<std::int64_t(ExprId)> room_;
  std::optional<Substitution> substitution_;
  std::optional<Rewrite> rewrite_;
  int budget_ = 2000;
};

/// An argmax or an argmin that an `Unroller` has written out.
struct Choice {
  Op extreme;
  std::vector<ExprId> positions;
};
[[nodiscard]] std::optional<Choice> written_out_choice(const Exprs& exprs, ExprId id);

}  // namespace ricci
