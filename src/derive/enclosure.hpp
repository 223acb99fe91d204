#pragma once

#include "ir/tree.hpp"

namespace ricci {

/// The blocks around a statement, for a rewrite that adds statements ahead of it.
struct Enclosure {
  std::set<IndexId> indices;
  bool is_on_host = true;
  Items* before = nullptr;               ///< the outermost, if there is one
  std::set<ArrayId>* written = nullptr;  ///< by that

  /// For the body of a block that follows `earlier`, and writes `own`.
  [[nodiscard]] Enclosure inside(const Control& block, Items& earlier, std::set<ArrayId>& own) const {
    Enclosure inner{indices, is_on_host && block.runner == Runner::host, before ? before : &earlier,
                    before ? written : &own};
    inner.indices.insert(block.index);
    return inner;
  }
};

}  // namespace ricci
