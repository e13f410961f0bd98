// The system's headers, for the tests that Windows leaves out. A test file itself may include nothing conditionally.
#pragma once

#if defined(_WIN32)
#define TENWELD_TEST_POSIX 0
#else
#define TENWELD_TEST_POSIX 1
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>
#endif
