#pragma once

#include <sys/types.h>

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

/// A compiler or a linker that runs: with no shell, in the C locale, and with its temporary files in `folder`. It is
/// killed unless it is waited for.
class Process {
 public:
  Process(std::vector<std::string> command, const WorkFolder& folder, std::optional<std::size_t> most_cpu_seconds);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  [[nodiscard]] bool has_ended();
  /// Polls for an interruption meanwhile.
  [[nodiscard]] Ending wait();

 private:
  Descriptor log_;
  pid_t child_ = 0;  ///< until it has ended
  int status_ = 0;
};

}  // namespace ricci
