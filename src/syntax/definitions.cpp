#include "syntax/definitions.hpp"

#include <array>

#include "ir/text.hpp"

namespace ricci::syntax {
namespace {

constexpr auto definitions = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"silu", "def silu(v) = v * sigmoid(v)"},
    {"gelu", "def gelu(v) = 0.5 * v * (1 + erf(v / sqrt(2)))"},
    {"softplus", "def softplus(v) = logaddexp(v, 0)"},
    // Not exp(x - logsumexp(x)), which loses the digits that large scores share.
    {"softmax", "m[...] = max[k](x[...,k]); e[...,j] = exp(x[...,j] - m[...]); p[...,j] = e[...,j] / sum[k](e[...,k])"},
});

}  // namespace

std::optional<std::string> hint_to_define(std::string_view name) {
  for (const auto& [known, line] : definitions) {
    if (known == name)
      return concat(line.starts_with("def ") ? "define it above its use: " : "along the last axis of x, write: ", line);
  }
  return std::nullopt;
}

}  // namespace ricci::syntax
