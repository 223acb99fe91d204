#pragma once

#include <cstdio>
#include <functional>
#include <map>
#include <ricci/ricci.hpp>
#include <string>

#define EXPECT(...) ((__VA_ARGS__) ? void() : throw std::logic_error("expected " #__VA_ARGS__))

#define NAMED_TEST(name, places)                                                \
  void name(Device device);                                                     \
  const bool name##_is_listed = tests().insert({#name, {name, places}}).second; \
  void name([[maybe_unused]] Device device)
/// A test that runs once for each `device`.
#define TEST(name) NAMED_TEST(name, "cpu gpu")
#define HOST_TEST(name) NAMED_TEST(name, "cpu")

using ricci::Array;
using ricci::Device;
using ricci::ErrorKind;
using ricci::Kernel;
using Floats = std::vector<float>;

template <class T>
Array on(Device device, const std::vector<T>& values) {
  return ricci::copy(ricci::view(values.data(), {values.size()}), device);
}

inline Floats floats(const Array& array) {
  const Array host = ricci::copy(array.view(), ricci::cpu());
  return {host.data<float>(), host.data<float>() + host.size()};
}

inline bool throws(ErrorKind kind, std::string_view text, const std::function<void()>& call) {
  try {
    call();
  } catch (const ricci::Error& error) {
    std::puts(error.what());
    return error.kind() == kind && std::string_view(error.what()).find(text) != std::string_view::npos;
  }
  return false;
}

struct Test {
  void (*run)(Device);
  const char* places;
};

inline std::map<std::string, Test>& tests() {
  static std::map<std::string, Test> all;
  return all;
}
