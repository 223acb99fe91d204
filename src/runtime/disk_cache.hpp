#pragma once

#include <optional>
#include <string>

namespace ricci {

/// The binary for `key`, from the user's cache directory.
///
/// An entry holds its whole key and a checksum, so a damaged or colliding one is not found, rather than misread. A
/// directory that cannot be written, or that another user can write, costs only time.
[[nodiscard]] std::optional<std::string> find_in_cache(const std::string& key);
void store_in_cache(const std::string& key, const std::string& binary);

/// Saves source that did not compile, for a bug report. Returns its path, or an empty string.
[[nodiscard]] std::string save_failed_source(const std::string& source);

/// Where the cache is, and how much it holds. Throws, saying why, if nothing can be stored in it.
[[nodiscard]] std::string describe_cache();

}  // namespace ricci
