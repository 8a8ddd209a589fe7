// GoogleTest support for proving a program's teardown: docs/lifetimes.md. Link
// graphlease::testing. No part of it needs a CUDA compiler.
//
// Whatever touches GoogleTest is inline, so any release from 1.11 on will do.

#ifndef GRAPHLEASE_TESTING_TESTING_H_
#define GRAPHLEASE_TESTING_TESTING_H_

#include "graphlease/testing/fixture.h"   // IWYU pragma: export
#include "graphlease/testing/gate.h"      // IWYU pragma: export
#include "graphlease/testing/listener.h"  // IWYU pragma: export

#endif  // GRAPHLEASE_TESTING_TESTING_H_
