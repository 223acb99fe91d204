#pragma once

#include "derive/sequences/demand.hpp"
#include "ir/tree.hpp"

namespace ricci::sequences {

/// An array with an axis for each of some indices, and perhaps more after those.
struct Scratch {
  ProgramBuilder* builder = nullptr;
  ArrayId array{};
  std::vector<IndexId> rows;

  /// Its element at the indices' own values.
  [[nodiscard]] ExprId at(const std::vector<ExprId>& more = {}) const;
};

/// Writes statements that run before a reader, and cannot fail.
class Ahead {
 public:
  /// `given` has the indices of the blocks around them.
  Ahead(ProgramBuilder& own, const Tuning& thresholds, const Statement& reader, std::set<IndexId> given,
        std::function<void(Item)> add)
      : builder(own),
        exprs(own.exprs),
        tuning(thresholds),
        reader_(reader),
        given_(std::move(given)),
        add_(std::move(add)) {}

  /// The free indices of the values that are not given, in the order of the reader's loops, and then of their ids.
  [[nodiscard]] std::vector<IndexId> axes_of(const std::vector<ExprId>& values,
                                             std::optional<IndexId> but = std::nullopt) const;
  /// Whether they are fixed, and not empty, and an array of `each` elements at each of their points is not too large.
  [[nodiscard]] bool has_room(const std::vector<IndexId>& axes, std::int64_t each = 1) const;

  Scratch scratch(std::string name, DType type, const std::vector<IndexId>& rows,
                  const std::vector<std::int64_t>& more = {});
  /// `element = value for the loops if filter`, where the element is a load.
  [[nodiscard]] Statement assignment(ExprId element, ExprId value, const std::vector<IndexId>& loops,
                                     std::optional<ExprId> filter = std::nullopt) const;
  /// A block's statements must have no sequences.
  void add(Item item) const;
  /// With no statements yet.
  Control block(std::int64_t steps, Runner runner);
  void assign(ExprId element, ExprId value, const std::vector<IndexId>& loops,
              std::optional<ExprId> filter = std::nullopt) const {
    add(assignment(element, value, loops, filter));
  }
  /// A load of an array that has the value for each point of the axes.
  ExprId store(std::string name, ExprId value, const std::vector<IndexId>& axes);

  ProgramBuilder& builder;
  Exprs& exprs;
  const Tuning& tuning;

 private:
  const Statement& reader_;
  std::set<IndexId> given_;
  std::function<void(Item)> add_;
};

[[nodiscard]] inline std::vector<IndexId> with(std::vector<IndexId> indices, IndexId last) {
  indices.push_back(last);
  return indices;
}

/// The nearest of `range(count)`.
[[nodiscard]] inline ExprId clamped(Exprs& exprs, ExprId place, std::int64_t count) {
  return exprs.apply(Op::min, exprs.apply(Op::max, place, exprs.integer(0)), exprs.given(count - 1));
}

}  // namespace ricci::sequences
