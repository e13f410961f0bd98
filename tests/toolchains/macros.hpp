// What Qt and windows.h define, for a file to include first. The standard library comes before them, since libstdc++
// would remove min and max, and does not survive them.
#pragma once

#include <bits/stdc++.h>

// NOLINTBEGIN
#define slots
#define signals public
#define emit
#define foreach for
#define forever for (;;)

#define near
#define far
#define small char
#define interface struct
#if !defined(__CUDACC__)  // CUB does not survive these.
#define min(a, b) (((a) < (b)) ? (a) : (b))
#define max(a, b) (((a) > (b)) ? (a) : (b))
#endif
// NOLINTEND
