#include "api/listing.hpp"

#include "emit/emit.hpp"

namespace ricci {
namespace {

std::string to_string(const KernelArgument& word) {
  return concat(static_cast<int>(word.base), ":", word.position, ":", word.value, ":", join(word.per_step, ","));
}

}  // namespace

std::string listing(const Plan& plan, DeviceKind device) {
  const auto words = [](const auto& all) {
    return join(all, " ", [](const KernelArgument& word) { return to_string(word); });
  };
  std::string text;
  for (const Buffer& buffer : plan.buffers) {
    text += concat("buffer ", static_cast<int>(buffer.source), " at ", buffer.position, ": ", name_of(buffer.type), "[",
                   join(buffer.shape, ", "), "]\n");
  }
  for (const Command& command : plan.commands) {
    text += std::visit(
        Overloaded{
            [&](const Launch& launch) {
              return concat("launch ", launch.tasks, launch.interleaves ? " interleaved" : "", " tasks with ",
                            launch.shared_bytes, " shared bytes on ", words(launch.arguments), "\n",
                            emit_without_headers(launch.routine, launch.entry, device));
            },
            [&](const Multiply& multiply) {
              const auto matrix = [](const MatrixProduct::Matrix& one) {
                return concat(one.transposed, ":", one.leading, ":", one.batch_stride);
              };
              return concat(multiply.product.accumulates ? "add a product " : "multiply ",
                            join(multiply.product.matrices, " ", matrix), " on ", words(multiply.arguments), "\n");
            },
            [](const Clear& clear) { return concat("clear ", static_cast<std::uint32_t>(clear.buffer), "\n"); },
            [](const Mark&) { return std::string("mark\n"); }, [](const Await&) { return std::string("await\n"); },
            [](const Repeat& repeat) { return concat("repeat ", repeat.length, " steps ", repeat.count, " times\n"); }},
        command);
  }
  return text;
}

}  // namespace ricci
