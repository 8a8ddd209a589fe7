// Included only under an older standard. After an #error the compiler would go
// on, and bury this line under hundreds more.
#include "graphlease's C++ headers need C++20. Under C++17, use graphlease/c_api.h"
