#include "world/host.h"
