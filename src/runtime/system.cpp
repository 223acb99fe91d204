#include "runtime/system.hpp"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <future>
#include <sstream>
#include <system_error>

#include "ir/containers.hpp"
#include "ir/diagnostic.hpp"
#include "ir/interruption.hpp"

namespace ricci {
namespace {

/// `tables_mutex` guards it.
std::vector<std::filesystem::path>& known_package_directories() {
  static auto* const directories = new std::vector<std::filesystem::path>;
  return *directories;
}

}  // namespace

std::mutex& tables_mutex() {
  static auto* const mutex = [] {
    const auto unlock = [] { tables_mutex().unlock(); };
    pthread_atfork([] { tables_mutex().lock(); }, unlock, unlock);
    return new std::mutex;
  }();
  return *mutex;
}

std::string environment(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string error_text(int error) { return std::generic_category().message(error); }

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::optional<std::string> read_file(const std::filesystem::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  return file ? read_all(file.get()) : std::nullopt;
}

std::optional<std::string> read_all(int descriptor) {
  std::string bytes;
  std::array<char, 1 << 14> piece{};
  ssize_t count = 0;
  while ((count = read(descriptor, piece.data(), piece.size())) > 0 || (count < 0 && errno == EINTR)) {
    bytes.append(piece.data(), std::max<ssize_t>(count, 0));
  }
  return count == 0 ? std::optional(std::move(bytes)) : std::nullopt;
}

bool write_all(int descriptor, std::string_view bytes) {
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes.size() > limit.rlim_cur) {
    errno = EFBIG;
    return false;
  }
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return true;
}

std::vector<std::string> names_in(const std::filesystem::path& folder, std::string_view prefix) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  while (const dirent* const entry = listing ? readdir(listing.get()) : nullptr) {
    if (std::string_view(entry->d_name).starts_with(prefix)) names.emplace_back(entry->d_name);
  }
  return names;
}

std::optional<std::filesystem::path> find_program(const std::string& name) {
  const auto as_program = [](const std::filesystem::path& path) {
    std::error_code ignored;
    const bool runs = std::filesystem::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
    return runs ? std::optional(std::filesystem::absolute(path, ignored)) : std::nullopt;
  };
  if (name.find('/') != std::string::npos) return as_program(name);
  std::istringstream folders(environment("PATH"));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (auto found = folder.empty() ? std::nullopt : as_program(std::filesystem::path(folder) / name)) return found;
  }
  return std::nullopt;
}

void add_package_directory(std::string path) {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::absolute(path.empty() ? "." : std::move(path), error);
  const std::lock_guard lock(tables_mutex());
  if (!error && !contains(known_package_directories(), folder)) known_package_directories().push_back(folder);
}

std::vector<std::filesystem::path> package_directories() {
  const std::lock_guard lock(tables_mutex());
  return known_package_directories();
}

std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t /*bytes*/, void* found) {
        static_cast<std::vector<std::string>*>(found)->emplace_back(library->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}

std::filesystem::path library_of(const void* function) {
  Dl_info found{};
  return dladdr(function, &found) != 0 ? found.dli_fname : "";
}

std::string digest(std::string_view bytes) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3;
  std::string text;
  for (int shift = 60; shift >= 0; shift -= 4) text += "0123456789abcdef"[hash >> shift & 15];
  return text;
}

std::string identity_of(const std::filesystem::path& path) {
  std::error_code ignored;
  const auto time = std::filesystem::last_write_time(path, ignored).time_since_epoch();
  return concat(std::filesystem::canonical(path, ignored).string(), " ", std::filesystem::file_size(path, ignored), " ",
                std::chrono::floor<std::chrono::seconds>(time).count());
}

void run_on_deep_stack(const std::function<void()>& work) {
  // Address space only: pages are touched as the recursion reaches them.
  constexpr std::size_t stack_bytes = std::size_t{512} << 20;
  Deputies deputies;
  std::packaged_task<void()> job([&] { deputies.run(work); });
  std::future<void> result = job.get_future();
  const auto start = [](void* opaque) -> void* { return (*static_cast<decltype(job)*>(opaque))(), nullptr; };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  pthread_t thread{};
  const int failure = pthread_create(&thread, &attributes, start, &job);
  pthread_attr_destroy(&attributes);
  if (failure != 0)
    throw Error(ErrorKind::environment,
                "cannot start a thread with 512 MiB of address space, which so large a program needs");
  const std::unique_ptr<pthread_t, void (*)(pthread_t*)> joined(&thread,
                                                                [](pthread_t* own) { pthread_join(*own, nullptr); });
  deputies.wait([&](std::chrono::milliseconds time) { return result.wait_for(time) == std::future_status::ready; });
  result.get();
}

}  // namespace ricci
