#pragma once

#include <functional>

#include "ir/sizes.hpp"
#include "split/step.hpp"

namespace ricci::split {

/// Gives the step a port for each group of accesses that lie close together. All that may meet an array's writes is in
/// one port. Across tasks that depend on each other, a half target is held in float32.
void add_ports(const Program& program, Sizes& sizes, Step& step);

/// Calls `visit` with the stretches of each task, the last dimension changing fastest.
void for_each_task(const std::vector<Dimension>& dimensions, const std::function<void(const Box&)>& visit);

/// While it exists, `sizes` gives the step's indices only the values that they have in one task.
class Windows {
 public:
  Windows(const Program& program, Sizes& sizes, const Step& step, const Box& task);
  ~Windows();
  Windows(const Windows&) = delete;
  Windows& operator=(const Windows&) = delete;

  /// Holds every element within bounds that these accesses can reach.
  Box around(ArrayId array, const std::vector<std::vector<ExprId>>& accesses);
  Box of(const Port& port) { return around(port.array, port.accesses); }
  /// Holds every value of an integer expression.
  Interval reach(ExprId id);
  [[nodiscard]] bool narrows(IndexId index) const { return contains(narrowed_, index); }

 private:
  void narrow(IndexId index, const Steps& steps);
  Interval reach_of_index(IndexId index);
  Interval reach_of_operation(const Expr& expr);

  const Program& program_;
  Sizes& sizes_;
  std::vector<IndexId> narrowed_;
  std::map<ExprId, Interval> known_;
};

[[nodiscard]] std::int64_t size_of(const Box& box);

}  // namespace ricci::split
