#include "tenweld/base/shared.hpp"

#include <thread>
#include <utility>

#include "support/catch.hpp"

namespace {

using tenweld::detail::shared_pointer;

struct first_base {
  long padding = 0;
};
struct second_base {
  int number = 7;
};

struct mortal : first_base, second_base {
  explicit mortal(int& counter) : deaths(&counter) {}
  ~mortal() { ++*deaths; }
  int* deaths;
};

}  // namespace

TEST_CASE("a shared value dies once, with its last owner of any type", "[shared]") {
  int deaths = 0;
  auto whole = shared_pointer<mortal>::make(deaths);
  shared_pointer<second_base> part = whole;
  CHECK(part->number == 7);
  CHECK(part.as<mortal>().get() == whole.get());

  shared_pointer<const void> erased = std::move(whole);
  part = shared_pointer<second_base>(part);
  CHECK(erased.use_count() == 2);
  part = nullptr;
  CHECK(deaths == 0);
  erased = nullptr;
  CHECK(deaths == 1);
}

TEST_CASE("threads may copy one shared pointer at once", "[shared][concurrent]") {
  int deaths = 0;
  const auto owner = shared_pointer<mortal>::make(deaths);
  const auto copy_often = [&] {
    for (int i = 0; i < 100000; ++i) static_cast<void>(shared_pointer<mortal>(owner));
  };
  std::thread other(copy_often);
  copy_often();
  other.join();
  CHECK(owner.use_count() == 1);
  CHECK(deaths == 0);
}
