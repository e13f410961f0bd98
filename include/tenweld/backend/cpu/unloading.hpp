// Tidying up before the library that holds this code is unloaded, or the process exits.
#pragma once

#include "tenweld/base/config.hpp"

namespace tenweld::inline v1::detail {

/// As a static of a hidden function, it calls `action` when that function's own library goes. Code that runs later, in
/// static destructors or other threads, must still work. (Sanitizers' std::atexit does not know libraries apart.)
class TENWELD_HIDDEN at_unload {
 public:
  explicit at_unload(void (*action)()) : action_(action) {}
  at_unload(const at_unload&) = delete;
  at_unload& operator=(const at_unload&) = delete;
  ~at_unload() { action_(); }

 private:
  void (*action_)();
};

}  // namespace tenweld::inline v1::detail
