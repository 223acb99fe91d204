#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "ricci/error.hpp"
#include "ricci/view.hpp"

namespace ricci {

/// A view that keeps its memory alive. Copies share the memory.
///
/// Device memory is ordered on the stream that it was made on: that stream must outlive the array, and work on other
/// streams must have finished before the last copy goes.
class Array {
 public:
  Array() = default;
  explicit Array(const View& view, std::shared_ptr<void> owner = {}) : view_(view), owner_(std::move(owner)) {}

  [[nodiscard]] const View& view() const { return view_; }
  [[nodiscard]] std::int64_t size() const;

  /// The first element, on the array's own device. Throws if `T` is not the element type.
  template <class T>
  [[nodiscard]] T* data() const {
    if (dtype_of<T>() != view_.type) throw Error(ErrorKind::type, "Array::data<T>: T is not the array's element type");
    return static_cast<T*>(view_.data);
  }

 private:
  View view_;
  std::shared_ptr<void> owner_;
};

/// A copy, on `device`, of a dense row-major array. Runs on `stream`, and returns when the copy is complete.
Array copy(const View& source, Device device, Stream stream = nullptr);

}  // namespace ricci
