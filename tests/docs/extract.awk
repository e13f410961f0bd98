# awk -v compiler=cpu|cuda -v given=FOLDER -v output=FILE -f extract.awk PAGE.md...
# Writes a program that runs the ```cpp blocks of the pages.
#
# - A block whose code says gpu, cuda, cub:: or thrust:: goes to the cuda program, and any other to the cpu program.
# - All of tenweld.hpp is there as `tw`, and `device` is a tw::cpu or a tw::gpu. Blocks check themselves with assert.
# - #include lines move to the top. A block is left out if it includes another library's header that is not installed.
# - What starts a line with template, struct, class, namespace, __global__ or `int main` goes to the page's namespace.
# - The rest are statements. They run in the page's order, see those of earlier blocks, and may reuse their names.
# - FOLDER/PAGE.inc, if there is one, runs first in the cpu program. It declares what the page takes as given.

function located(text) { return "#line " FNR " \"" FILENAME "\"\n" text "\n" }

function end_page(    setup, unused) {
  if (declarations statements == "") return
  setup = given "/" page ".inc"
  setup = compiler == "cpu" && (getline unused < setup) > 0 ? "#include \"" setup "\"\n" : ""
  pages = pages "namespace " name " {\n" declarations "void run() {\n" setup statements closers "}\n}\n"
  calls = calls "  std::puts(\"" page "\");\n  " name "::run();\n"
  declarations = statements = closers = ""
}

function end_block(    condition) {
  if (needs_cuda != (compiler == "cuda")) return
  condition = "#if 1" block_needs "\n"
  includes = includes condition block_includes "#endif\n"
  declarations = declarations condition block_declarations "#endif\n"
  statements = statements "{\n" condition block_statements "#endif\n"
  closers = closers "}"
}

FNR == 1 {
  end_page()
  page = FILENAME
  gsub(/^.*\/|\.md$/, "", page)
  name = "page_" page
  gsub(/[^A-Za-z0-9]/, "_", name)
}

/^```(cpp|c\+\+|cuda)$/ {
  in_block = 1
  needs_cuda = in_declaration = depth = 0
  block_needs = block_includes = block_declarations = block_statements = ""
  next
}
!in_block { next }
/^```/ {
  in_block = 0
  end_block()
  next
}

{
  code = $0
  sub(/\/\/.*/, "", code)
  if (code ~ /(^|[^a-z_])gpu([^a-z_]|$)|cuda|cub::|thrust::|__global__/) needs_cuda = 1
}
/^#include/ {
  block_includes = block_includes $0 "\n"
  if ($2 ~ /\// && $2 !~ /^.tenweld/) block_needs = block_needs " && __has_include(" $2 ")"
  next
}
/^int main\(\)/ {
  sub(/int main/, "void main_" FNR)
  block_statements = block_statements "main_" FNR "();\n"
  in_declaration = in_main = 1
}
in_main { sub(/return 0;/, "return;") }
/^(template|struct|class|namespace|__global__) / { in_declaration = 1 }
in_declaration {
  block_declarations = block_declarations located($0)
  depth += gsub(/\{/, "{", code) - gsub(/\}/, "}", code)
  if (depth == 0 && code ~ /[;}] *$/) in_declaration = in_main = 0
  next
}
{ block_statements = block_statements located($0) }

END {
  end_page()
  printf "#include \"docs/prelude.hpp\"\n%s%sint main() {\n", includes, pages > output
  printf "  if (!has_device()) return skipped;\n%s}\n", calls > output
}
