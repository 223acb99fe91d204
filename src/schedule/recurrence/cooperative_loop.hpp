#pragma once

#include "classify/region.hpp"
#include "lower/lowering.hpp"

namespace ricci {

/// As in kernels/common/cooperative_loop.hpp.
enum class Turn : std::uint8_t { step, round, member, item };

struct Work {
  std::int64_t members = 1;
  std::int64_t items = 0;
};

/// Builds a launch of the cooperative loop, with a team for each row.
class CooperativeLoop {
 public:
  CooperativeLoop(PlanBuilder& builder, const std::vector<Row>& rows);

  /// Starts a function of the region's `position`th statement.
  void begin(Role role, std::size_t position, DType type = DType::int64, std::vector<ExprId> arguments = {});
  Reg turn(Turn part) { return nest.emit(Code::turn, DType::int64, {}, static_cast<int>(part)); }
  /// Each thread of a GPU gets `thread_bytes` of shared memory.
  void launch(std::int64_t steps, std::int64_t rounds, const std::vector<Work>& phases, std::string_view purpose,
              std::int64_t thread_bytes = 0);

  Nest nest;
  Lowering lowering;

 private:
  PlanBuilder& builder_;
  const std::vector<Row>& rows_;
};

}  // namespace ricci
