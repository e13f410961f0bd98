#pragma once

namespace test {

void launch_for_other_architecture();

}  // namespace test
