#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "ir/op.hpp"

namespace ricci {

/// The hand-written loops under kernels/cpu and kernels/cuda.
enum class Skeleton : std::uint8_t { map, loop, reduce, scatter, scan, chain };

[[nodiscard]] std::string_view name_of(Skeleton skeleton);

/// The result of the instruction at this position in its function.
enum class Reg : std::uint32_t {};

enum class Code : std::uint8_t {
  literal,     ///< `bits`
  parameter,   ///< number `detail`
  coordinate,  ///< along dimension `detail`
  sweep,       ///< the element of sweep `detail` at this point
  argument,    ///< what the skeleton passes: the state, or the total
  load,        ///< parameter `detail`, at an offset
  store,       ///< into parameter `detail`: an offset and a value
  apply,       ///< `Op(detail)`
  fused,       ///< a * b + c, rounded once
  convert,     ///< to `DType(detail)`
  foreign,     ///< function `detail`; `bits[0]` is the operands' common type
  within,      ///< 0 <= a < b
  count,       ///< of range(a, b, c)
  variable,    ///< zero until assigned
  assign,      ///< to a variable, a value
  branch,      ///< up to its `otherwise` or `end`
  otherwise,
  repeat,  ///< a count of times, up to its `end`; its result counts from 0
  stop,    ///< leaves the innermost `repeat`
  end,
  accumulator,  ///< of `Reducer(detail)`
  accumulate,   ///< into an accumulator, a value and its position
  total,        ///< of an accumulator
  fault,        ///< the record is parameter `detail`; a tag, a site, a value, an extent, then the order of the fault
  deliver,      ///< its operands to the skeleton
  result,
};

struct Instruction {
  Code code = Code::literal;
  DType type = DType::int64;
  std::vector<Reg> operands;
  std::int64_t detail = 0;
  std::array<std::uint64_t, 2> bits{};
  auto operator<=>(const Instruction&) const = default;
};

/// What a skeleton calls a scalar function for.
enum class Role : std::uint8_t {
  value,   ///< the target's element
  run,     ///< one iteration, which stores or delivers its own results
  finish,  ///< the target's element, from a reduction's total
  first,   ///< a recurrence's first element
  step,    ///< its later elements, from the state
  scale,   ///< the factor of the state in `step`
  live,    ///< whether `step` uses the state
};

/// Whether the skeleton fetches sweeps for the function, rather than leaving it to read its own.
[[nodiscard]] inline bool takes_inputs(Role role) { return role != Role::finish && role != Role::first; }

struct Function {
  Role role = Role::value;
  DType type = DType::int64;
  std::vector<Instruction> body;
  auto operator<=>(const Function&) const = default;
};

struct Parameter {
  DType type = DType::int64;
  bool is_pointer = false;
  auto operator<=>(const Parameter&) const = default;
};

/// A constant, or with `parameter` the number of the parameter that holds it.
struct Stride {
  std::int64_t value = 0;
  bool parameter = false;
  auto operator<=>(const Stride&) const = default;
};

/// An element that is in bounds at every point, and whose address is affine in the coordinates.
struct Sweep {
  std::int64_t pointer = 0;  ///< a parameter
  std::vector<Stride> strides;
  bool fetched = false;  ///< the skeleton reads it ahead, several lanes at once
  bool aligned = false;  ///< so that one vector access can serve the lanes
  auto operator<=>(const Sweep&) const = default;
};

/// The choices that are compiled in. Sizes are not: they are arguments.
struct Shape {
  int outer_rank = 0;  ///< the dimensions that run in parallel come first
  int inner_rank = 0;
  int lane_dim = 0;  ///< along which neighbouring lanes or threads go
  int lanes = 1;     ///< items in one access
  int packs = 1;     ///< accesses that a thread has in flight, or holds
  int threads = 1;
  bool narrow = false;          ///< every count and sweep offset fits 32 bits
  bool private_bins = false;    ///< scatter
  bool constant_scale = false;  ///< scan
  bool guarded = false;         ///< scan: its summaries can be unsafe
  auto operator<=>(const Shape&) const = default;
};

/// One kernel, lowered as far as it goes without being text. Equal routines give equal source, so this is what finds
/// compiled code.
struct Routine {
  Skeleton skeleton = Skeleton::map;
  Shape shape;
  Reducer reducer = Reducer::sum;
  DType value_type = DType::int64;  ///< that the skeleton stores in the target
  DType item_type = DType::int64;   ///< that `run` delivers
  DType total_type = DType::int64;  ///< of a scatter's totals
  std::vector<Parameter> parameters;
  std::vector<Sweep> sweeps;
  std::int64_t target = -1;  ///< the sweep that the skeleton stores to, if any
  std::vector<Function> functions;
  std::vector<std::string> foreign;
  std::string cpp;  ///< if it calls any
  auto operator<=>(const Routine&) const = default;
};

}  // namespace ricci
