// Loads and unloads the plugin that the argument names. The status is 0 if nothing of it stays behind.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <iterator>
#include <new>

namespace {

std::atomic<int> blocks = 0;

std::ptrdiff_t threads() { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); }

/// A thread that has been joined is listed for a moment longer.
bool comes_down_to(std::ptrdiff_t count) {
  for (int tries = 0; tries < 5000 && threads() > count; ++tries) usleep(1000);
  return threads() <= count;
}

bool can_fork() {
  const pid_t child = fork();
  if (child == 0) _exit(0);
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

void require(bool holds, const char* what) {
  if (holds) return;
  std::printf("not so: %s\n", what);
  static_cast<void>(std::fflush(stdout));
  _exit(1);
}

}  // namespace

// The elements of tensors come from these.
void* operator new(std::size_t bytes, std::align_val_t alignment, const std::nothrow_t& /*tag*/) noexcept {
  void* memory = nullptr;
  if (posix_memalign(&memory, static_cast<std::size_t>(alignment), bytes) == 0) ++blocks;
  return memory;
}
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept {
  if (memory != nullptr) --blocks;
  std::free(memory);
}

int main(int argc, char** argv) {
  require(argc == 2, "there is one argument");
  // In the first round the plugin's first op is in its static destructor. In the last, its workers have gone to sleep.
  for (int round = 0; round < 4; ++round) {
    void* plugin = dlopen(argv[1], RTLD_NOW);
    require(plugin != nullptr, "the plugin loads");
    if (round != 0) {
      require(reinterpret_cast<bool (*)()>(dlsym(plugin, "plugin_work"))(), "the plugin works");
      require(threads() >= 3 && blocks == 2, "it has workers, and keeps a block");
    }
    const std::ptrdiff_t others = round != 0 ? threads() - 2 : threads() + 1;  // a sanitizer may start one
    if (round == 3) usleep(100'000);
    dlclose(plugin);
    require(dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD) == nullptr, "the plugin is unloaded");
    require(comes_down_to(others), "its workers are gone");
    require(blocks == 0, "its memory is freed");
    require(can_fork(), "its fork handler is gone");
  }
  return 0;
}
