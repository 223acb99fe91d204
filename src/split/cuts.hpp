#pragma once

#include <set>

#include "ir/sizes.hpp"
#include "split/step.hpp"

namespace ricci::split {

/// How the arguments are held.
struct Chunks {
  std::map<std::string, std::vector<Edges>> edges;  ///< of each axis, by name
  std::int64_t small_bytes = 0;                     ///< a window that is no larger fits on any worker
};

/// Chooses where steps are cut: at the edges of the arrays' chunks, and further until every window fits on a worker. A
/// window fits if it is small, or has at most twice the elements of the largest chunk.
class Cutter {
 public:
  Cutter(const Program& program, Sizes& sizes, const Chunks& chunks);

  /// Sets the edges of each dimension, or says why no cuts would do. It stops once it has cut a dimension from position
  /// `tentative` on.
  std::optional<Diagnostic> cut(Step& step, std::size_t tentative);
  /// Counts the step's tasks. A new array is held in the chunks that tasks first write.
  void note(const Step& step);
  [[nodiscard]] std::vector<Edges> edges_of(ArrayId array);

 private:
  [[nodiscard]] Edges edges_at_chunks(const Step& step, const Dimension& dimension);
  [[nodiscard]] Edges crossings(const Dimension& dimension, ExprId subscript, const std::set<std::int64_t>& edges);
  [[nodiscard]] bool fits(const Port& port, const Box& window) const;
  [[nodiscard]] std::optional<std::size_t> dimension_to_halve(const Step& step, const Port& port, const Box& task);
  [[nodiscard]] Diagnostic too_large(const Step& step, const Port& port, const Box& window);

  const Program& program_;
  Sizes& sizes_;
  std::int64_t small_bytes_;
  std::int64_t largest_chunk_ = 0;
  std::int64_t tasks_ = 0;
  std::map<ArrayId, double> written_;                                        ///< elements so far, counting each time
  std::map<std::pair<ArrayId, std::size_t>, std::set<std::int64_t>> edges_;  ///< by axis
};

}  // namespace ricci::split
