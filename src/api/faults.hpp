#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kernels/common/fault_record.hpp"
#include "plan/plan.hpp"
#include "runtime/runtime.hpp"

namespace ricci {

/// A program as one set of argument types makes it.
struct Checked {
  std::string source;
  Forms forms;
};

/// The fault in a record that has one.
[[nodiscard]] Fault decode(const kernel::FaultRecord& record, const std::vector<FaultSite>& sites);

/// Keeps what `synchronize` needs to explain the faults that these sites leave in the runtime's deferred record.
/// Returns the tag that they must carry.
[[nodiscard]] std::int64_t register_deferred(Runtime& runtime, const std::shared_ptr<const Checked>& checked,
                                             const std::vector<FaultSite>& sites);

/// Numbers calls with deferred checks, so that the earliest one's fault is reported.
[[nodiscard]] std::int64_t next_call_number();

/// Leaves an error for `synchronize`, unless one is waiting already.
void defer(const Error& error);

/// Runs `work`, and throws whatever goes wrong in it as an `Error`.
template <class Work>
void reporting(std::string_view source, Work work) {
  try {
    work();
  } catch (const Diagnostic& diagnostic) {
    throw to_error(diagnostic, source);
  } catch (const std::bad_alloc&) {
    throw Error(ErrorKind::environment, "out of memory");
  } catch (const std::logic_error& error) {
    throw InternalError(error.what());
  } catch (const std::bad_optional_access& error) {
    throw InternalError(error.what());
  }
}

}  // namespace ricci
