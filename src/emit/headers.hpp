#pragma once

#include <span>
#include <string_view>

namespace ricci {

struct Header {
  std::string_view path;
  std::string_view text;
};

/// The files under kernels/, which the build embeds.
[[nodiscard]] std::span<const Header> kernel_headers();

}  // namespace ricci
