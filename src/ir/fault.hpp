#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "ir/program.hpp"

namespace ricci {

/// Where a run can fail: a subscript of a load or of a statement's target, or a requirement.
struct Site {
  std::size_t statement = 0;
  std::optional<ExprId> expr;  ///< none for the target
  std::size_t axis = 0;
  bool operator==(const Site&) const = default;
};

/// A failure at a site.
struct Fault {
  Site site;
  std::vector<std::pair<IndexId, std::int64_t>> position;
  std::int64_t value = 0;   ///< of the subscript
  std::int64_t extent = 0;  ///< of its axis
};

[[nodiscard]] Diagnostic describe(const Program& program, const Fault& fault);
/// For a statement that need not be one of the program's own.
[[nodiscard]] Diagnostic describe(const Program& program, const Statement& statement, const Fault& fault);

}  // namespace ricci
