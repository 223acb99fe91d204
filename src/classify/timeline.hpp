#pragma once

#include <optional>
#include <vector>

#include "ir/sizes.hpp"

namespace ricci {

/// An element whose subscripts are affine in a recurrence's time, rows and outer index.
struct Element {
  ArrayId array{};
  std::vector<ExprId> subscripts;
  std::vector<Affine> forms;
};

/// How elements and conditions change along a recurrence's time, within one row.
class Timeline {
 public:
  /// `fixed` are the indices that stay the same along a row.
  Timeline(Program& program, Sizes& sizes, Loop time, std::vector<IndexId> fixed)
      : program_(program), sizes_(sizes), time_(time.index), steps_(sizes.steps(time)), fixed_(std::move(fixed)) {}

  [[nodiscard]] std::optional<Element> element(ArrayId array, const std::vector<ExprId>& subscripts) const;
  [[nodiscard]] bool moves(const Element& element) const;
  [[nodiscard]] bool is_always_within(const Element& element) const;
  /// Where it was this many steps before.
  [[nodiscard]] Element earlier(const Element& element, std::int64_t lag) const;
  /// Where it is at the first step. None if that is out of bounds in every row.
  [[nodiscard]] std::optional<Element> at_start(const Element& element) const;

  struct Relation {
    bool may_meet = false;
    std::optional<std::int64_t> lag;  ///< if known: the one is where the other was this many steps before
  };
  [[nodiscard]] Relation relate(const Element& one, const Element& other) const;

  /// The truth of an integer comparison, if it is the same from some step on, and the first such step up to `latest`.
  [[nodiscard]] std::optional<std::pair<bool, std::int64_t>> settle(const Expr& comparison, std::int64_t latest) const;

 private:
  [[nodiscard]] bool is_own(const Affine& form) const;
  [[nodiscard]] Element with_time(const Element& element, ExprId time) const;

  Program& program_;
  Sizes& sizes_;
  IndexId time_;
  Steps steps_;
  std::vector<IndexId> fixed_;
};

}  // namespace ricci
