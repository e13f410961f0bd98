// Peers live in files of their own, with their own compiler flags, and join every row of the workloads that they name.
#pragma once

#include <functional>
#include <optional>
#include <type_traits>
#include <vector>

#include "support/row.hpp"

namespace bench {

/// Gives nothing for a row that the peer stays out of.
template <class Workload>
using peer_maker = std::function<std::optional<implementation>(const Workload&)>;

template <class Workload>
std::vector<peer_maker<Workload>>& peers_of() {
  static std::vector<peer_maker<Workload>> peers;
  return peers;
}

/// A global of this type adds a peer. `Peer::run(workload)` returns its output, or nothing if it fills `workload.out`.
/// A peer that suits only some shapes says which with `Peer::serves(workload)`.
template <class Peer, class... Workloads>
class peer {
 public:
  explicit peer(const char* name) { (join<Workloads>(name), ...); }

 private:
  template <class Workload>
  static output run(const Workload& workload) {
    if constexpr (std::is_void_v<decltype(Peer::run(workload))>) {
      Peer::run(workload);
      return {.data = workload.out, .size = workload.size};
    } else {
      return Peer::run(workload);
    }
  }

  template <class Workload>
  static void join(const char* name) {
    peers_of<Workload>().emplace_back([name](const Workload& workload) -> std::optional<implementation> {
      if constexpr (requires { Peer::serves(workload); }) {
        if (!Peer::serves(workload)) return std::nullopt;
      }
      return implementation(name, [workload] { return run(workload); });
    });
  }
};

/// A global of this type adds a peer that must plan or tune first. `prepare(workload)` returns its call.
template <class Workload>
struct prepared_peer {
  prepared_peer(const char* name, std::function<output()> (*prepare)(const Workload&)) {
    peers_of<Workload>().emplace_back(
        [=](const Workload& workload) { return prepared_when_used(name, [=] { return prepare(workload); }); });
  }
};

}  // namespace bench
