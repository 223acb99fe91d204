#include "runtime/system.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>

#include "ir/mistake.hpp"

namespace ricci {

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

std::optional<std::string> read_file(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return std::nullopt;
  std::string bytes;
  std::array<char, 1 << 14> piece{};
  ssize_t count = 0;
  while ((count = read(descriptor, piece.data(), piece.size())) > 0 || (count < 0 && errno == EINTR)) {
    bytes.append(piece.data(), std::max<ssize_t>(count, 0));
  }
  close(descriptor);
  return count == 0 ? std::optional(std::move(bytes)) : std::nullopt;
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return true;
}

std::string identity_of(const std::filesystem::path& path) {
  std::error_code ignored;
  return concat(std::filesystem::canonical(path, ignored).string(), " ", std::filesystem::file_size(path, ignored), " ",
                std::filesystem::last_write_time(path, ignored).time_since_epoch().count());
}

void run_on_deep_stack(const std::function<void()>& work) {
  // Address space only: pages are touched as the recursion reaches them.
  constexpr std::size_t stack_bytes = std::size_t{512} << 20;
  struct Job {
    const std::function<void()>& work;
    std::exception_ptr thrown;
  } job{work, nullptr};
  const auto start = [](void* opaque) -> void* {
    Job& own = *static_cast<Job*>(opaque);
    try {
      own.work();
    } catch (...) {
      own.thrown = std::current_exception();
    }
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  pthread_t thread{};
  const int failure = pthread_create(&thread, &attributes, start, &job);
  pthread_attr_destroy(&attributes);
  if (failure != 0)
    throw Error(ErrorKind::environment,
                "cannot start a thread with 512 MiB of address space, which so large a program needs");
  pthread_join(thread, nullptr);
  if (job.thrown) std::rethrow_exception(job.thrown);
}

}  // namespace ricci
