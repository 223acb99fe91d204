#pragma once

#include "kernels/common/fault.hpp"
#include "kernels/common/points.hpp"

namespace ricci::kernel {

/// Takes what an iteration delivers, and only notes that it fails. Recording a fault is a call, which would keep a loop
/// from being vectorised or its loads from being in flight together. Iterations that fail are run again with `Careful`.
template <class Deliver>
struct Quick {
  Deliver deliver;
  int& failed;

  template <class... Values>
  RICCI_FN void operator()(Values... values) const {
    deliver(values...);
  }

  template <class... Details>
  RICCI_FN void fail(Details... /*details*/) const {
    failed |= 1;
  }
};

template <class Deliver>
RICCI_FN Quick<Deliver> quick(Deliver deliver, int& failed) {
  return {deliver, failed};
}

/// Records faults, and drops what is delivered.
struct Careful {
  template <class... Values>
  RICCI_FN void operator()(Values... /*values*/) const {}
};

}  // namespace ricci::kernel
