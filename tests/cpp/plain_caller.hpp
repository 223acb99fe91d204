#pragma once

#include "api/caller.hpp"
#include "harness.hpp"

namespace ricci {

/// For tests that make a call's plan themselves.
class PlainCaller final : public Caller {
 public:
  [[nodiscard]] bool trusts_arrays() const override { return true; }
  Stream begin(Device /*device*/, Runtime& /*runtime*/) override { return nullptr; }
  void* add_new_result(DType /*type*/, std::span<const std::int64_t> /*shape*/) override { return nullptr; }
  void add_given_result(std::size_t /*argument*/) override {}
  void* allocate_scratch(std::size_t bytes) override {
    scratch = on(scratch.view().device, std::vector<std::uint8_t>(bytes));
    return scratch.view().data;
  }
  void warn(const std::string& /*text*/) override {}

  Array scratch;
};

}  // namespace ricci
