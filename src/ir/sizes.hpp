#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <unordered_map>
#include <vector>

#include "ir/program.hpp"

namespace ricci {

/// A range with known bounds.
struct Steps {
  std::int64_t start = 0;
  std::int64_t step = 1;
  std::int64_t count = 0;

  [[nodiscard]] static Steps between(std::int64_t start, std::int64_t stop, std::int64_t step);
  [[nodiscard]] std::int64_t at(std::int64_t position) const {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(start) + static_cast<std::uint64_t>(step) * position);
  }
  [[nodiscard]] std::int64_t last() const { return at(count - 1); }
  [[nodiscard]] Steps reversed() const { return {last(), -step, count}; }
  bool operator==(const Steps&) const = default;
};

/// `constant + sum of coefficient * index`.
struct Affine {
  std::int64_t constant = 0;
  std::map<IndexId, std::int64_t> coefficients;
};

/// Both ends included.
struct Interval {
  std::int64_t low = 0;
  std::int64_t high = 0;
};

/// The values of a program's formulas in one call. Not for use by two threads at once.
class Sizes {
 public:
  Sizes(const Program& program, std::span<const Argument> arguments);

  /// The value of a formula whose indices have all been set.
  Scalar value(ExprId id);
  std::int64_t integer(ExprId id) { return to_int64(value(id)); }
  void set(IndexId index, std::int64_t value);

  std::int64_t extent(ArrayId array, std::size_t axis);
  std::vector<std::int64_t> shape(ArrayId array);
  std::int64_t element_count(ArrayId array);
  Steps steps(const Range& range) {
    return Steps::between(integer(range.start), integer(range.stop), integer(range.step));
  }
  Steps steps(IndexId index) {
    return narrowed_.contains(index) ? narrowed_[index] : steps(program_.indices[index].range);
  }
  Steps steps(const Loop& loop) { return loop.backward ? steps(loop.index).reversed() : steps(loop.index); }
  /// Whether the index has one range for the whole call, and that is not empty.
  bool always_runs(IndexId index) { return program_.is_fixed(index) && steps(index).count > 0; }
  bool always_run(const std::vector<IndexId>& indices) {
    return all_of(indices, [&](IndexId index) { return always_runs(index); });
  }
  /// Of loops that are fixed. It saturates.
  std::int64_t iteration_count(const std::vector<Loop>& loops);
  std::int64_t points(const std::vector<IndexId>& indices) { return iteration_count(loops_over(indices)); }
  /// Of each of these, which are fixed.
  std::vector<std::int64_t> counts(const std::vector<IndexId>& indices);

  /// From here on, takes the index to have only these of its values; with none, all of them again. Returns what
  /// it was narrowed to before.
  std::optional<Steps> narrow(IndexId index, std::optional<Steps> steps);
  /// Sets the indices to each of their values in turn, until `visit` returns false. Returns whether it never did.
  bool for_each_iteration(std::span<const Loop> loops, const std::function<bool()>& visit);
  /// The positions of the host scalars whose values have been used.
  [[nodiscard]] const std::set<std::size_t>& consulted() const { return consulted_; }

  void note_consulted(const std::set<std::size_t>& more) { consulted_.insert(more.begin(), more.end()); }

  /// The form of an int64 expression, if it is affine in its indices and its terms do not overflow.
  std::optional<Affine> affine(ExprId id);
  /// The exact least and greatest values, if all its indices have fixed ranges that are not empty, and none overflows.
  std::optional<Interval> interval(const Affine& form);
  /// The answer of a comparison of affine integers, if the ranges of their indices leave only one.
  std::optional<bool> settle(const Expr& comparison);
  /// Whether a subscript is within `[0, extent)` for all values of its indices, whatever guards it.
  bool always_within(ExprId subscript, std::int64_t extent);

 private:
  Scalar evaluate(const Expr& expr);
  Scalar largest(const Expr& reduce);
  std::optional<Affine> find_affine(const Expr& expr);

  struct Known {
    Scalar value;
    std::uint64_t generation = 0;  ///< of the index values that it was computed from
  };

  const Program& program_;
  std::span<const Argument> arguments_;
  Table<IndexId, std::int64_t> indices_;
  std::vector<Known> known_;  ///< by expression
  std::map<IndexId, Steps> narrowed_;
  std::set<std::size_t> consulted_;
  std::unordered_map<ExprId, std::optional<Affine>> affine_;
  std::uint64_t generation_ = 1;
};

/// The product, or the largest int64 if that overflows.
[[nodiscard]] std::int64_t saturating_product(std::span<const std::int64_t> factors);

}  // namespace ricci
