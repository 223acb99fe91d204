#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "ir/sizes.hpp"

namespace ricci {

/// The uniform floats and unsigned integers that kernels take as arguments, as a short program that the host runs on
/// each call. New values of float scalars, and new seeds, therefore need no new plan.
class HostScalars {
 public:
  [[nodiscard]] static bool takes(DType type) {
    return is_inexact(type) || type == DType::uint32 || type == DType::uint64;
  }
  /// The position of the expression's first word.
  std::uint32_t add(const Program& program, Sizes& sizes, ExprId id);

  /// Two words for each entry. `values` is room to work in.
  void run(std::span<const Argument> arguments, std::vector<Scalar>& values, std::vector<std::uint64_t>& words) const;

 private:
  struct Entry {
    Node node;
    DType type;
    std::vector<std::size_t> operands;
  };

  std::uint32_t add(const Program& program, Sizes& sizes, ExprId id, bool takes_integers);

  std::vector<Entry> entries_;
  std::map<ExprId, std::uint32_t> positions_;
};

}  // namespace ricci
