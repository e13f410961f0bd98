// The thread pool in a process of its own, where it has not started yet. The argument names a check, and the status is
// 0 if that holds.
#include <pthread.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string_view>
#include <thread>

#include "tenweld/tensor.hpp"

namespace tw = tenweld;

namespace {

constexpr std::int64_t many = 200'000;

/// What `ask()` gives on a worker.
template <class Ask>
auto on_a_worker(const Ask& ask) {
  decltype(ask()) answer{};
  std::atomic<bool> asked = false;
  const auto caller = std::this_thread::get_id();
  const auto visit = [&](std::int64_t /*i*/) {
    if (std::this_thread::get_id() != caller && !asked.exchange(true)) answer = ask();
    while (!asked) std::this_thread::yield();
  };
  tw::for_each_index({many}, visit, tw::cpu{.threads = 2});
  return answer;
}

bool counts_right() {
  std::atomic<std::int64_t> total = 0;
  tw::for_each_index({many}, [&](std::int64_t i) { total += i; }, tw::cpu{.threads = 4});
  return total == many * (many - 1) / 2 && tw::empty<float>({2'000'000}).data() != nullptr;
}

void flush_denormals() {
#if defined(__x86_64__)
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040U);
#elif defined(__aarch64__)
  asm volatile("msr fpcr, %0" : : "r"(std::uint64_t{1} << 24));
#endif
}

bool keeps_denormals() {
  const volatile float tiny = 1e-20F;
  return tiny * tiny != 0;
}

bool rounds_up() {
  const volatile float tiny = 1e-30F;
  return 1 + tiny > 1 && std::fegetround() == FE_UPWARD;
}

bool follows_float_mode() {
  bool right = false;
  std::thread([&] {
    flush_denormals();
    right = on_a_worker(keeps_denormals) == keeps_denormals();
  }).join();
  right = right && on_a_worker(keeps_denormals);
  std::fesetround(FE_UPWARD);
  right = right && on_a_worker(rounds_up);
  std::fesetround(FE_TONEAREST);
  return right && !on_a_worker(rounds_up);
}

bool blocks_signals() {
  const auto blocks = [](int number) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    return sigismember(&blocked, number) == 1;
  };
  return on_a_worker([&] { return blocks(SIGTERM) && blocks(SIGINT) && blocks(SIGRTMIN) && !blocks(SIGSEGV); }) &&
         !blocks(SIGTERM);
}

int own_cpus() {
  cpu_set_t cpus{};
  sched_getaffinity(0, sizeof(cpus), &cpus);
  return CPU_COUNT(&cpus);
}

bool ignores_pinning() {
  const int all = own_cpus();
  const int policy = sched_getscheduler(0);
  cpu_set_t one{};
  CPU_SET(static_cast<std::size_t>(sched_getcpu()), &one);
  sched_setaffinity(0, sizeof(one), &one);
  const sched_param priority{};
  sched_setscheduler(0, SCHED_BATCH, &priority);
  return on_a_worker(own_cpus) == all && on_a_worker([] { return sched_getscheduler(0); }) == policy &&
         tw::detail::os::usable_cpus() == tw::detail::cgroup::limit_cpus(all) && own_cpus() == 1;
}

bool has_large_stacks() {
  pthread_attr_t usual;
  pthread_attr_init(&usual);
  pthread_attr_setstacksize(&usual, std::size_t{128} << 10);  // as under musl
  pthread_setattr_default_np(&usual);
  return on_a_worker([] {
    pthread_attr_t own;
    std::size_t bytes = 0;
    pthread_getattr_np(pthread_self(), &own);
    pthread_attr_getstacksize(&own, &bytes);
    pthread_attr_destroy(&own);
    return bytes >= std::size_t{1} << 20;
  });
}

// NOLINTBEGIN(concurrency-mt-unsafe): exiting among threads is what these try
bool exits_from_a_worker() {
  return on_a_worker([]() -> bool { std::exit(0); });
}

bool exits_in_a_child() {
  const bool right = counts_right();
  for (const bool uses_pool : {false, true}) {
    const pid_t child = fork();
    if (child == 0) std::exit(!uses_pool || on_a_worker([] { return true; }) ? 0 : 1);
    int status = -1;
    if (waitpid(child, &status, 0) != child || status != 0) return false;
  }
  return right;
}
// NOLINTEND(concurrency-mt-unsafe)

bool exits_while_in_use() {
  std::thread([] {
    while (counts_right()) std::this_thread::yield();
    _exit(1);
  }).detach();
  return counts_right();
}

/// It is made before the pool, and so dies after the workers have left.
const struct last_user {
  ~last_user() {  // NOLINT(bugprone-exception-escape): that would fail the test, as it should
    if (!counts_right()) _exit(1);
  }
} at_the_end;

}  // namespace

int main(int argc, char** argv) {
  const std::string_view name = argc > 1 ? argv[1] : "";
  const bool holds = (name == "float_mode" && follows_float_mode()) || (name == "signals" && blocks_signals()) ||
                     (name == "pinning" && ignores_pinning()) || (name == "stacks" && has_large_stacks()) ||
                     (name == "exit_from_worker" && exits_from_a_worker()) ||
                     (name == "exit_in_child" && exits_in_a_child()) || (name == "exit_in_use" && exits_while_in_use());
  return holds ? 0 : 1;
}
