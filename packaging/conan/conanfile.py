"""A Conan 2 recipe for the checkout that holds it: conan create packaging/conan"""

import re
from pathlib import Path
from typing import Any

from conan import ConanFile
from conan.tools.cmake import CMake, cmake_layout
from conan.tools.files import copy


class Tenweld(ConanFile):  # type: ignore[misc]
    name = "tenweld"
    description = "Header-only C++20 tensor ops for CPUs and CUDA"
    license = "MIT"
    package_type = "header-library"
    settings: Any = "os", "arch", "compiler", "build_type"  # Conan replaces the names with their values.
    generators = "CMakeToolchain"
    no_copy_source = True

    @property
    def _checkout(self) -> Path:
        return Path(self.recipe_folder).parent.parent

    def set_version(self) -> None:
        config = (self._checkout / "include/tenweld/base/config.hpp").read_text()
        self.version = ".".join(re.findall(r"#define TENWELD_VERSION_\w+ (\d+)", config))

    def export_sources(self) -> None:
        for pattern in "CMakeLists.txt", "LICENSE", "cmake/*", "include/*":
            copy(self, pattern, self._checkout, self.export_sources_folder)

    def layout(self) -> None:
        cmake_layout(self)

    def package_id(self) -> None:
        self.info.clear()

    def build(self) -> None:
        CMake(self).configure()

    def package(self) -> None:
        CMake(self).install()
        copy(self, "LICENSE", self.source_folder, Path(self.package_folder) / "licenses")

    def package_info(self) -> None:
        self.cpp_info.bindirs = []
        self.cpp_info.libdirs = []
        if self.settings.os != "Macos":
            self.cpp_info.system_libs = ["pthread"]
        # CMake gets tenweld's own package, which also sets up nvcc and checks the compilers.
        self.cpp_info.set_property("cmake_find_mode", "none")
        self.cpp_info.builddirs = ["share/cmake/tenweld"]
