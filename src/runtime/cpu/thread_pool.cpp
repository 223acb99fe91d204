#include "runtime/cpu/thread_pool.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "ir/interruption.hpp"
#include "runtime/cpu/processors.hpp"
#include "tuning/hardware.hpp"

namespace ricci {

namespace {

/// Tasks that no thread has started.
struct alignas(hardware::line_bytes) Share {
  std::atomic<std::int64_t> next = 0;
  std::int64_t end = 0;
};

struct Job {
  TaskFunction function;
  const void* arguments;
  std::int64_t count;
  bool is_chained;
  std::span<Share> shares{};
  std::fenv_t rounding{};  ///< the caller's, so that no result depends on which thread takes a task
  std::atomic<bool> stopped = false;
  std::exception_ptr reason{};  ///< written by the thread that sets `stopped`

  void deal(std::span<Share> among) {
    shares = among;
    for (std::int64_t k = 0; k < std::ssize(shares); ++k) {
      shares[k].next.store(k * count / std::ssize(shares), std::memory_order_relaxed);
      shares[k].end = (k + 1) * count / std::ssize(shares);
    }
  }

  void work(std::size_t thread) noexcept {
    attempt([&] {
      for (std::size_t k = 0; k < shares.size(); ++k) {
        Share& share = shares[(thread + k) % shares.size()];
        for (std::int64_t task = 0; share.next < share.end && (task = share.next++) < share.end;) {
          poll_task();
          function(arguments, task);
        }
      }
    });
  }

  template <class Work>
  void attempt(Work work) noexcept {
    try {
      work();
    } catch (...) {
      if (!stopped.exchange(true)) reason = std::current_exception();
    }
  }
};

struct Stopped {};

/// The job that a worker is helping with.
thread_local const Job* helping = nullptr;
thread_local int alone = 0;

class Pool {
 public:
  void run(Job& job) {
    if (alone > 0 || busy_.exchange(true)) {
      Share all;
      job.deal({&all, 1});
      return job.work(0);
    }
    start_workers(std::min(job.count, most_threads_) - 1);
    job.deal(std::span(shares_).first(job.is_chained ? 1 : std::min(job.count, most_threads_)));
    job_ = &job;
    callers_processor_.store(sched_getcpu(), std::memory_order_relaxed);
    ++generation_;
    if (job.count - 1 > workers_ - sleepers_) wake(job.count - 1);
    job.work(0);
    job_ = nullptr;
    for (std::int64_t spins = 0; inside_ != 0; ++spins) {
      if (spins <= 20000) continue;
      std::this_thread::yield();
      if (!job.stopped) job.attempt(Interruptible::poll);
    }
    busy_ = false;
  }

 private:
  void start_workers(std::int64_t wanted) {
    if (workers_ >= wanted) return;
    // Signals are for the program's own threads.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    try {
      for (; workers_ < wanted; ++workers_) std::thread(&Pool::serve, this, workers_ + 1, generation_.load()).detach();
    } catch (const std::system_error&) {
      most_threads_ = workers_ + 1;
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  void wake(std::int64_t wanted) {
    if (sleepers_ == 0) return;
    const std::lock_guard lock(mutex_);
    if (wanted >= workers_) return wakeup_.notify_all();
    for (std::int64_t k = 0; k < wanted; ++k) wakeup_.notify_one();
  }

  [[noreturn]] void serve(std::int64_t thread, std::uint64_t seen) {
    // Calls often come in bursts, and waking a thread takes longer than a small kernel.
    constexpr auto patience = std::chrono::microseconds(100);
    use_all_processors();
    for (;;) {
      const auto idle_since = std::chrono::steady_clock::now();
      while (generation_ == seen && std::chrono::steady_clock::now() - idle_since < patience) {
      }
      if (generation_ == seen) {
        std::unique_lock lock(mutex_);
        ++sleepers_;
        wakeup_.wait(lock, [&] { return generation_ != seen; });
        --sleepers_;
      }
      seen = generation_;
      // Linux wakes a thread beside its waker while the other processors look busy, as they do where a BLAS's idle
      // threads spin. The two would then take turns.
      if (const int processor = sched_getcpu(); processor == callers_processor_.load(std::memory_order_relaxed))
        leave_processor(processor);
      ++inside_;
      if (Job* const job = job_) {
        std::fesetenv(&job->rounding);
        helping = job;
        job->work(thread);
      }
      --inside_;
    }
  }

  std::int64_t most_threads_ = thread_count();
  std::vector<Share> shares_ = std::vector<Share>(most_threads_);
  std::int64_t workers_ = 0;
  std::atomic<bool> busy_ = false;
  std::atomic<Job*> job_ = nullptr;
  std::atomic<int> callers_processor_ = 0;
  std::atomic<std::uint64_t> generation_ = 0;
  std::atomic<std::int64_t> inside_ = 0;  ///< workers that may be looking at the job
  std::atomic<std::int64_t> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable wakeup_;
};

Pool& pool() {
  // Never destroyed: its threads outlive main. A forked child has none of them, and abandons it.
  static Pool* current = [] {
    pthread_atfork(nullptr, nullptr, [] { current = new Pool; });
    return new Pool;
  }();
  return *current;
}

}  // namespace

void run_tasks(TaskFunction function, const void* arguments, std::int64_t count, bool is_chained) {
  if (count == 1) return function(arguments, 0);
  Job job{function, arguments, count, is_chained};
  std::fegetenv(&job.rounding);
  pool().run(job);
  if (job.reason) std::rethrow_exception(job.reason);
}

Alone::Alone() { ++alone; }
Alone::~Alone() { --alone; }

void poll_task() {
  if (helping == nullptr) return Interruptible::poll();
  if (helping->stopped) throw Stopped{};
}

}  // namespace ricci
