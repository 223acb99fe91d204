#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/cpu/work_folder.hpp"

namespace ricci {

struct Ending {
  int status = 0;   ///< as from `waitpid`. It is 0 in a process that ignores SIGCHLD
  std::string log;  ///< what it printed, without control characters

  [[nodiscard]] bool was_interrupted() const;
  /// "exit status 1", or "signal 9".
  [[nodiscard]] std::string describe() const;
};

/// Runs a compiler and waits for it: with no shell, in the C locale, and with its temporary files in `folder`.
[[nodiscard]] Ending run_compiler(std::vector<std::string> command, const WorkFolder& folder,
                                  std::optional<std::size_t> most_cpu_seconds);

}  // namespace ricci
