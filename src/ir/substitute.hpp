#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "ir/program.hpp"

// The two ways to change an expression. Both give a reduction that changes indices of its own, its *twins*, so that
// each index keeps one binder, and nothing that is put inside a reduction is captured by it. Both drop a branch whose
// condition has become a literal, without looking into it.

namespace ricci {

using Values = std::map<IndexId, ExprId>;

/// Gives indices other values. It is the only way to change an index.
class Substitution {
 public:
  enum class Renames : std::uint8_t { changed, all };

  /// `simplify` gets each node that has been rebuilt.
  explicit Substitution(Program& program, Values values = {}, std::function<ExprId(ExprId)> simplify = nullptr,
                        Renames renames = Renames::changed)
      : program_(program), values_(std::move(values)), simplify_(std::move(simplify)), renames_(renames) {}

  /// Says what an expression becomes, where that is simpler than what its parts become.
  void know(ExprId id, ExprId result) { known_[key_of(id)] = result; }
  ExprId operator()(ExprId id);
  Range operator()(const Range& range) { return {(*this)(range.start), (*this)(range.stop), range.step}; }
  /// Drops the loops whose indices have values, and gives the others twins.
  void operator()(Statement& statement);
  /// Leaves its loops alone.
  void change_parts(Statement& statement);
  /// From here on, the index is a twin, whose range is what `range` becomes.
  IndexId bind(IndexId index, Range range);
  /// The reduction with twins for its indices, whose ranges are what its bounds become.
  ExprId rebind(ExprId reduction);

 private:
  [[nodiscard]] std::vector<ExprId> key_of(ExprId id) const;

  Program& program_;
  Values values_;
  std::function<ExprId(ExprId)> simplify_;
  Renames renames_;
  std::map<std::vector<ExprId>, ExprId> known_;
};

[[nodiscard]] inline ExprId substitute(Program& program, ExprId root, Values values) {
  return Substitution(program, std::move(values))(root);
}

/// A reduction over twins of indices that something else binds, or may.
[[nodiscard]] ExprId reduce_over(Program& program, Reducer reducer, const std::vector<IndexId>& indices, ExprId body,
                                 ExprId filter, Span span = {});
[[nodiscard]] ExprId reduce_over(Program& program, Reduce reduce, ExprId body, ExprId filter, Span span = {},
                                 std::optional<ExprId> position = std::nullopt);

/// Replaces any nodes but indices, each once.
class Rewrite {
 public:
  /// What stands for a node, whose operands are then not visited.
  using Before = std::function<std::optional<ExprId>(ExprId)>;
  /// What stands for `original`, which its operands have made into `made`.
  using After = std::function<ExprId(ExprId original, ExprId made)>;

  Rewrite(Program& program, Before before, After after = nullptr)
      : program_(program), before_(std::move(before)), after_(std::move(after)) {}

  ExprId operator()(ExprId id);
  void operator()(Statement& statement);

 private:
  ExprId rebuild(ExprId id);

  Program& program_;
  Before before_;
  After after_;
  std::unordered_map<ExprId, ExprId> done_;
};

/// Puts the map's values in place of its keys.
[[nodiscard]] Rewrite replacing(Program& program, std::map<ExprId, ExprId> replacements);
/// Passes each load through `change`, after its subscripts.
[[nodiscard]] Rewrite changing_loads(Program& program, Rewrite::After change);

}  // namespace ricci
