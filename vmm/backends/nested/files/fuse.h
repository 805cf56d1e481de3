#pragma once

// The only way to libfuse, which wants to be told the version of its interface.

#define FUSE_USE_VERSION 35
#include <fuse_lowlevel.h>
