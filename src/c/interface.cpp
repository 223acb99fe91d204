// The C interface. It is a shared library of its own, and no part of the static one.

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "ir/diagnostic.hpp"
#include "ir/scalar.hpp"
#include "ricci/kernel.hpp"
#include "ricci/ricci.h"
#include "syntax/syntax.hpp"

struct ricci_error {
  ricci::ErrorKind kind;
  std::string text;
};

struct ricci_kernel {
  ricci::Kernel kernel;
  std::size_t result_count;
};

struct ricci_array {
  explicit ricci_array(ricci::Array owner) : array(std::move(owner)) {
    const ricci::View& own = array.view();
    view = {own.data,           static_cast<std::int32_t>(own.type) + 1,
            own.rank,           own.extents.data(),
            own.strides.data(), static_cast<std::int32_t>(own.device.kind),
            own.device.ordinal, own.writable ? 0U : std::uint64_t{RICCI_READ_ONLY}};
  }
  ricci_array(const ricci_array&) = delete;
  ricci_array& operator=(const ricci_array&) = delete;

  ricci::Array array;
  ricci_view view{};
};

namespace ricci {
namespace {

static_assert(RICCI_COMPLEX128 == dtype_count && RICCI_FLOAT32 == static_cast<int>(DType::float32) + 1);
static_assert(RICCI_INTERNAL_ERROR == static_cast<int>(ErrorKind::internal) + 1);
static_assert(RICCI_CUDA == static_cast<int>(DeviceKind::cuda));

/// Returned when there is no memory for another error, and never freed.
ricci_error out_of_memory{ErrorKind::environment, "out of memory"};

ricci_error* current_error() noexcept try {
  try {
    throw;
  } catch (const Error& error) {
    return new ricci_error{error.kind(), error.what()};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  } catch (const std::system_error& error) {
    return new ricci_error{ErrorKind::environment, error.what()};
  } catch (const std::exception& error) {
    return new ricci_error{ErrorKind::internal, InternalError(error.what()).what()};
  } catch (...) {
    return new ricci_error{ErrorKind::internal, InternalError("an unknown exception").what()};
  }
} catch (...) {
  return &out_of_memory;
}

void require(const void* pointer, std::string_view what) {
  if (pointer == nullptr) throw Error(ErrorKind::value, concat(what, " is null"));
}

template <class T>
std::span<T> items(T* first, std::size_t count, std::string_view what) {
  if (count > 0) require(first, what);
  return {first, count};
}

template <class T>
void clear_output(T** output) {
  require(output, "the place for the result");
  *output = nullptr;
}

Options to_options(std::span<const ricci_option> given) {
  Options options;
  for (const ricci_option& option : given) {
    require(option.name, "an option's name");
    const std::string_view name = option.name;
    require(option.value, concat("the value of the option ", name));
    const auto is = [&, value = std::string_view(option.value)](std::string_view yes, std::string_view no) {
      if (value == yes || value == no) return value == yes;
      throw Error(ErrorKind::value, concat("the option ", name, " is ", yes, " or ", no, ", not ", value));
    };
    if (name == "deterministic") {
      options.deterministic = is("true", "false");
    } else if (name == "regroup") {
      options.regroup = is("true", "false");
    } else if (name == "tf32") {
      options.tf32 = is("true", "false");
    } else if (name == "check") {
      options.check = is("now", "deferred") ? Check::now : Check::deferred;
    } else if (name == "cpp") {
      options.cpp = option.value;
    } else {
      throw Error(ErrorKind::value,
                  concat("there is no option ", name, "\n  there are deterministic, regroup, tf32, check and cpp"));
    }
  }
  return options;
}

Device to_device(std::int32_t kind, std::int32_t ordinal) {
  if (kind != RICCI_CPU && kind != RICCI_CUDA)
    throw Error(ErrorKind::value, concat("the device ", kind, " is neither RICCI_CPU nor RICCI_CUDA"));
  return kind == RICCI_CPU ? cpu() : cuda(ordinal);
}

View to_view(const ricci_view& given, std::string_view name) {
  if (given.type < RICCI_BOOL || given.type > RICCI_COMPLEX128)
    throw Error(ErrorKind::type, concat(name, " has the unknown element type ", given.type));
  if (given.rank < 0 || given.rank > max_rank)
    throw Error(ErrorKind::value, concat(name, " has ", given.rank, " axes, but ricci takes 0 to ", max_rank));
  if (given.rank > 0 && given.extents == nullptr) throw Error(ErrorKind::value, concat(name, " has no extents"));
  if ((given.flags & ~std::uint64_t{RICCI_READ_ONLY | RICCI_SCALAR}) != 0)
    throw Error(ErrorKind::value, concat(name, " has unknown flags: ", given.flags));

  View view{.data = given.data,
            .type = static_cast<DType>(given.type - 1),
            .rank = given.rank,
            .device = to_device(given.device, given.ordinal),
            .writable = (given.flags & RICCI_READ_ONLY) == 0};
  std::uint64_t dense = 1;
  for (int axis = given.rank; axis-- > 0; dense *= given.extents[axis]) {
    view.extents[axis] = given.extents[axis];
    view.strides[axis] = given.strides != nullptr ? given.strides[axis] : static_cast<std::int64_t>(dense);
  }
  return view;
}

Argument to_argument(const ricci_argument& given) {
  require(given.name, "an argument's name");
  const View view = to_view(given.view, given.name);
  if ((given.view.flags & RICCI_SCALAR) == 0) return {given.name, view};
  if (view.rank != 0 || view.device != cpu() || view.data == nullptr)
    throw Error(ErrorKind::value, concat(given.name, " is a host scalar, so it needs rank 0 and data on the CPU"));
  return std::visit([&](auto value) { return Argument(given.name, value); }, read_element(view.data, view.type));
}

std::vector<Argument> to_arguments(const ricci_argument* first, std::size_t count) {
  std::vector<Argument> arguments;
  arguments.reserve(items(first, count, "the list of arguments").size());
  for (const ricci_argument& argument : std::span(first, count)) arguments.push_back(to_argument(argument));
  return arguments;
}

}  // namespace
}  // namespace ricci

const char* ricci_version() { return RICCI_VERSION; }

int32_t ricci_cuda_device_count() try { return ricci::cuda_device_count(); } catch (...) {
  return 0;
}

int32_t ricci_error_kind(const ricci_error* error) { return error != nullptr ? static_cast<int>(error->kind) + 1 : 0; }
const char* ricci_error_text(const ricci_error* error) { return error != nullptr ? error->text.c_str() : ""; }
void ricci_error_free(ricci_error* error) {
  if (error != &ricci::out_of_memory) delete error;
}

ricci_error* ricci_kernel_create(const char* source, const ricci_option* options, size_t option_count,
                                 ricci_kernel** kernel) try {
  ricci::clear_output(kernel);
  ricci::require(source, "the source");
  ricci::Kernel made(source, ricci::to_options(ricci::items(options, option_count, "the list of options")));
  *kernel = new ricci_kernel{std::move(made), std::max<std::size_t>(1, ricci::syntax::parse(source).returns.size())};
  return nullptr;
} catch (...) {
  return ricci::current_error();
}

size_t ricci_kernel_result_count(const ricci_kernel* kernel) { return kernel != nullptr ? kernel->result_count : 0; }

ricci_error* ricci_kernel_run(const ricci_kernel* kernel, const ricci_argument* arguments, size_t argument_count,
                              void* stream, ricci_array** results, size_t result_count) try {
  std::ranges::fill(ricci::items(results, result_count, "the list of results"), nullptr);
  ricci::require(kernel, "the kernel");
  if (result_count != 0 && result_count != kernel->result_count) {
    throw ricci::Error(ricci::ErrorKind::type,
                       ricci::concat("this program has ", ricci::counted(kernel->result_count, "result", "results"),
                                     ", but there is room for ", result_count));
  }
  std::vector<ricci::Array> arrays =
      kernel->kernel.run(ricci::to_arguments(arguments, argument_count), static_cast<ricci::Stream>(stream));
  std::vector<std::unique_ptr<ricci_array>> made;
  for (std::size_t k = 0; k < result_count; ++k) made.push_back(std::make_unique<ricci_array>(std::move(arrays[k])));
  for (std::size_t k = 0; k < result_count; ++k) results[k] = made[k].release();
  return nullptr;
} catch (...) {
  return ricci::current_error();
}

ricci_error* ricci_kernel_explain(const ricci_kernel* kernel, const ricci_argument* arguments, size_t argument_count,
                                  char** text) try {
  ricci::clear_output(text);
  ricci::require(kernel, "the kernel");
  *text = strdup(kernel->kernel.explain(ricci::to_arguments(arguments, argument_count)).c_str());
  return *text != nullptr ? nullptr : &ricci::out_of_memory;
} catch (...) {
  return ricci::current_error();
}

void ricci_text_free(char* text) { std::free(text); }
void ricci_kernel_free(ricci_kernel* kernel) { delete kernel; }

ricci_error* ricci_copy(const ricci_view* source, int32_t device, int32_t ordinal, void* stream,
                        ricci_array** copy) try {
  ricci::clear_output(copy);
  ricci::require(source, "the source of the copy");
  *copy = new ricci_array(ricci::copy(ricci::to_view(*source, "the source of the copy"),
                                      ricci::to_device(device, ordinal), static_cast<ricci::Stream>(stream)));
  return nullptr;
} catch (...) {
  return ricci::current_error();
}

const ricci_view* ricci_array_view(const ricci_array* array) { return array != nullptr ? &array->view : nullptr; }
void ricci_array_free(ricci_array* array) { delete array; }

ricci_error* ricci_synchronize() try {
  ricci::synchronize();
  return nullptr;
} catch (...) {
  return ricci::current_error();
}
