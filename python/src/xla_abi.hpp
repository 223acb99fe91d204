#pragma once

#include <cstddef>
#include <cstdint>

// The part of XLA's foreign function interface, version 0.1, that a handler needs. Later versions only add to its ends.

namespace ricci::python::xla {

struct Extension {
  static constexpr int metadata = 1;
  std::size_t bytes;
  int kind;
  Extension* next;
};

struct Header {
  std::size_t bytes;
  Extension* extension = nullptr;
};

struct Version {
  Header header{sizeof(Version)};
  int major = 0;
  int minor = 1;
};

struct Metadata {
  std::size_t bytes;
  Version version;
  std::uint32_t traits;
};

struct MetadataExtension {
  Extension base;
  Metadata* metadata;
};

enum class Status : int { invalid_argument = 3, failed_precondition = 9, out_of_range = 11, internal = 13 };

struct ErrorRequest {
  Header header;
  const char* message;
  Status status;
};

struct StreamRequest {
  Header header;
  void* context;
  void* stream;
};

struct Functions {
  Header header;
  Version version;
  const void* internal;
  void* (*make_error)(ErrorRequest*);
  void* unused[3];
  void* (*get_stream)(StreamRequest*);
};

struct Buffer {
  Header header;
  int type;
  void* data;
  std::int64_t rank;
  const std::int64_t* extents;
};

struct Buffers {
  Header header;
  std::int64_t count;
  const int* kinds;
  const Buffer* const* items;
};

struct Text {
  const char* data;
  std::size_t bytes;
};

struct Attributes {
  static constexpr int text = 4;
  Header header;
  std::int64_t count;
  const int* kinds;
  const Text* const* names;
  const void* const* values;
};

struct Frame {
  Header header;
  const Functions* functions;
  void* context;
  int stage;
  Buffers operands;
  Buffers results;
  Attributes attributes;
};

}  // namespace ricci::python::xla
