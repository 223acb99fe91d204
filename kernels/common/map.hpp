#pragma once

#include "kernels/common/points.hpp"

// A map may have a border. Its `value` and its accesses then hold only inside a box, and `border` holds everywhere.

namespace ricci::kernel::map {

template <class Body>
concept Bordered = requires {
  &Body::border;
};

template <class Body>
RICCI_FN bool is_inside(const Body& body, const typename Body::Point& at) {
  if constexpr (Bordered<Body>) {
    return body.inside(at);
  } else {
    return true;
  }
}

template <class Body>
RICCI_FN void run_anywhere(const Body& body, const typename Body::Point& at) {
  if constexpr (Bordered<Body>) {
    body.template store<1>(at, {body.border(at)});
  } else {
    body.template store<1>(at, {body.value(at, body.template fetch<1>(at), 0)});
  }
}

}  // namespace ricci::kernel::map
